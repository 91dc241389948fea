#pragma once

#include <queue>
#include <set>

#include "cache/eviction.h"
#include "cache/radix_tree.h"

namespace reprise::cache {

// Finds one tier's next victim, at a cost that does not grow with the tier.
//
// Worth changes with age and with a node's neighbours, so no order stays true. A small tier is ranked anew for every
// victim. A large one is ranked once for a number of victims and requests that is a fixed share of its size. In
// between, each victim is appraised again before it goes, and its parent joins the queue.
class EvictionQueue {
public:
    EvictionQueue(Tier tier, const RadixTree& tree, Ranking ranking) : tier_(tier), tree_(tree), ranking_(ranking) {}

    // Call this when a node gains state in the tier.
    void add(const Node& node) { members_.insert(node.id); }
    // Call this when a node has lost state to eviction.
    void reconsider(const Node& node) { reconsidered_ = {node.id, node.parent->id}; }
    bool knows(const Node& node) const { return members_.contains(node.id); }
    // Returns the nodes that have state in the tier, and forgets those that no longer do.
    std::vector<const Node*> members();

    std::optional<Candidate> least_valuable(const Appraiser& appraiser);

private:
    struct Entry {
        double rank = 0;
        int end = 0;
        NodeId node = 0;
        bool is_checkpoint = false;

        // The queue's top has the lowest rank. Of equals, it is the deepest.
        bool operator<(const Entry& other) const {
            return std::tie(other.rank, end, node, is_checkpoint) <
                   std::tie(rank, other.end, other.node, other.is_checkpoint);
        }
    };

    void push(const std::optional<Candidate>& candidate);
    std::optional<Candidate> top(const Appraiser& appraiser);

    Tier tier_;
    const RadixTree& tree_;
    Ranking ranking_;
    std::set<NodeId> members_;
    std::priority_queue<Entry> queue_;
    std::vector<NodeId> reconsidered_;
    Tick ranked_at_ = 0;
    std::size_t victims_since_ = 0;
};

}  // namespace reprise::cache
