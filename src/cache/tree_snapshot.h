// A copy of one scope's part of the tree, which /cache/tree and the page show.
#pragma once

#include <cstdint>
#include <vector>

#include "cache/radix_tree.h"

namespace reprise::cache {

// The fastest tier that holds some state.
enum class Location : std::uint8_t { live, ram, disk, nowhere };

struct TreeSnapshot {
    struct Run {
        int parent = 0;  // Its number in `runs`, counted from one. Zero is the root.
        int begin = 0;
        int end = 0;
        Location kv = Location::nowhere;
        Location checkpoint = Location::nowhere;
        Tokens tokens;
    };

    std::vector<Run> runs;  // Parents come first.
    int omitted = 0;        // This many of the least recently used are left out.

    static TreeSnapshot of(const RadixTree& radix_tree, const Scope& scope);
};

}  // namespace reprise::cache
