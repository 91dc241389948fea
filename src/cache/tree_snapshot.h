// A copy of one scope's part of the tree, to be shown.
#pragma once

#include <cstdint>
#include <vector>

#include "cache/radix_tree.h"

namespace reprise::cache {

// The fastest place that holds something.
enum class Location : std::uint8_t { live, ram, disk, nowhere };

struct TreeSnapshot {
    struct Run {
        int parent = 0;  // Its number in `runs`, counted from one. Zero is the root.
        int begin = 0;
        int end = 0;
        Location kv = Location::nowhere;
        Location checkpoint = Location::nowhere;
        Tokens first_tokens;
    };

    std::vector<Run> runs;  // Parents first.
    int omitted = 0;        // The least recently used.

    static TreeSnapshot of(const RadixTree& radix_tree, const Scope& scope);
};

}  // namespace reprise::cache
