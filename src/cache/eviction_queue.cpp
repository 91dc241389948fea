#include "cache/eviction_queue.h"

#include <utility>

namespace reprise::cache {
namespace {

// A tier of up to this many nodes is ranked exactly.
constexpr std::size_t kSmallTier = 256;
// Each victim and each request pays for appraising this many nodes of a larger one.
constexpr std::size_t kAppraisalsPerStep = 48;

}  // namespace

std::vector<const Node*> EvictionQueue::members() {
    std::vector<const Node*> nodes;
    std::erase_if(members_, [&](NodeId id) {
        const Node* node = tree_.find(id);
        if (node == nullptr || !(node->in(tier_).block || node->in(tier_).checkpoint)) return true;
        nodes.push_back(node);
        return false;
    });
    return nodes;
}

void EvictionQueue::push(const std::optional<Candidate>& candidate) {
    if (!candidate) return;
    queue_.push({.rank = ranking_(*candidate),
                 .end = candidate->node->end(),
                 .node = candidate->node->id,
                 .is_checkpoint = candidate->is_checkpoint});
}

// An entry whose state has gone is dropped, and one whose rank has risen is queued again.
std::optional<Candidate> EvictionQueue::top(const Appraiser& appraiser) {
    while (!queue_.empty()) {
        const Entry entry = queue_.top();
        const Node* node = tree_.find(entry.node);
        const auto candidate = node != nullptr ? appraiser.appraise(*node, entry.is_checkpoint) : std::nullopt;
        const bool has_risen = candidate && ranking_(*candidate) > entry.rank;
        if (candidate && !has_risen) return candidate;
        queue_.pop();
        push(candidate);
    }
    return std::nullopt;
}

std::optional<Candidate> EvictionQueue::least_valuable(const Appraiser& appraiser) {
    const auto offer = [&](const Node* node) {
        if (node == nullptr) return;
        push(appraiser.appraise(*node, false));
        push(appraiser.appraise(*node, true));
    };
    const std::size_t steps = victims_since_++ + (appraiser.now - ranked_at_);
    if (kSmallTier + (steps * kAppraisalsPerStep) < members_.size()) {
        for (const NodeId id : std::exchange(reconsidered_, {})) offer(tree_.find(id));
        if (auto candidate = top(appraiser)) return candidate;
    }
    queue_ = {};
    ranked_at_ = appraiser.now;
    victims_since_ = 0;
    for (const Node* node : members()) offer(node);
    return top(appraiser);
}

}  // namespace reprise::cache
