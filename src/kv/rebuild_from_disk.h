#pragma once

#include <vector>

#include "cache/prefix_tree.h"
#include "store/disk.h"

namespace reprise::kv {

// Puts files into the tree: those that are connected to a root, fit `cells` and add something. The others are left
// alone, since another server may be using them.
void rebuild_from_disk(cache::PrefixTree& tree, std::vector<store::Listed> files, int cells);

}  // namespace reprise::kv
