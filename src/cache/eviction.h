// What to give up when a tier is full.
#pragma once

#include <span>
#include <vector>

#include "cache/costs.h"
#include "cache/node.h"
#include "types/state_shape.h"

namespace reprise::cache {

// State that can be dropped without breaking the tree's invariants.
struct Candidate {
    const Node* node = nullptr;
    Tier tier = Tier::ram;
    bool is_checkpoint = false;  // Otherwise the node's span.
    double worth = 0;            // The tokens that it is expected to save, per byte.

    // Whether dropping it from RAM loses it.
    bool is_last_copy() const {
        return is_checkpoint ? !node->disk.checkpoint : node->live == 0 && node->disk.block == nullptr;
    }
};

// The lowest goes first.
using Ranking = double (*)(const Candidate&);
inline double by_worth(const Candidate& candidate) { return candidate.worth; }

// How much state counts, up to 1. A title or a tag is rarely continued, and must not push out a conversation. But the
// longer a first request is, the more likely it opens one.
double weight(const Node& node);

// `nodes` is those of a trie that have rows, in its order. The result keeps that order.
std::vector<Candidate> candidates(std::span<Node* const> nodes, Tier tier, const StateShape& shape, const Costs& costs,
                                  Tick now);

}  // namespace reprise::cache
