// Decides what a full tier evicts: the state that is expected to save the fewest prefill tokens per byte.
#pragma once

#include <optional>

#include "cache/costs.h"
#include "cache/node.h"
#include "types/state_shape.h"

namespace reprise::cache {

// State that was last used this many requests ago is worth a quarter. Worth falls with the square of age, or finished
// conversations would crowd out the checkpoints of those that go on.
inline constexpr Tick kQuarteringAge = 12;

// State that can be evicted without breaking the tree's invariants.
struct Candidate {
    const Node* node = nullptr;
    Tier tier = Tier::ram;
    bool is_checkpoint = false;  // Otherwise it is the node's block.
    double worth = 0;            // The prefill tokens that it is expected to save, per byte.

    // Whether evicting it from RAM loses it.
    bool is_last_copy() const {
        return is_checkpoint ? !node->disk.checkpoint : node->live == 0 && node->disk.block == nullptr;
    }
};

// The candidate with the lowest rank is evicted first.
using Ranking = double (*)(const Candidate&);
inline double by_worth(const Candidate& candidate) { return candidate.worth; }

// Returns how much a node's state counts, up to 1. A request for a title or a tag is rarely continued, and must not
// push out a conversation. But the longer a first request is, the more likely it opens one.
double weight(const Node& node);

// Prices the state of one tier at one moment. It looks only at a node's neighbourhood.
struct Appraiser {
    Tier tier;
    StateShape shape;
    Costs costs;
    Tick now;

    // Returns nothing for state that is absent, or has to stay.
    std::optional<Candidate> appraise(const Node& node, bool is_checkpoint) const;
};

}  // namespace reprise::cache
