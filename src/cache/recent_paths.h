#pragma once

#include <vector>

#include "cache/radix_tree.h"

namespace reprise::cache {

// Returns the paths with KV that a scope has used last, the oldest first, with about so many distinct tokens.
std::vector<Tokens> recent_paths(const RadixTree& tree, const Scope& scope, int tokens);

}  // namespace reprise::cache
