// What to give up when memory is short.
#pragma once

#include <optional>
#include <span>

#include "base/state_shape.h"
#include "cache/node.h"

namespace reprise::cache {

struct Victim {
    Node* node = nullptr;
    bool is_checkpoint = false;  // Otherwise the node's span.
};

// The state that is expected to save the fewest tokens per byte. Dropping it keeps the tree's invariants.
// `nodes` lists parents before their children.
std::optional<Victim> least_valuable(std::span<Node* const> nodes, const StateShape& shape, Tick now);

}  // namespace reprise::cache
