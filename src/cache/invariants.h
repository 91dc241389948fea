#pragma once

#include <span>

#include "cache/prefix_tree.h"

namespace reprise::cache {

// Throws std::logic_error, which names the first of PrefixTree's invariants that does not hold. `tips` are the ends of
// all live paths. It walks the whole tree, and is for tests.
void check_invariants(const PrefixTree& tree, std::span<const Node* const> tips);

}  // namespace reprise::cache
