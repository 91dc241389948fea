// A copy of one scope's part of the tree, to be shown.
#pragma once

#include <cstdint>
#include <vector>

#include "cache/trie.h"

namespace reprise::cache {

// The fastest place that holds something.
enum class Place : std::uint8_t { live, ram, disk, nowhere };

struct Survey {
    struct Run {
        int parent = 0;  // Its number in `runs`, counted from one. Zero is the root.
        int begin = 0;
        int end = 0;
        Place rows = Place::nowhere;
        Place checkpoint = Place::nowhere;
        Tokens first_tokens;
    };

    std::vector<Run> runs;  // Parents first.
    int omitted = 0;        // The least recently used.

    static Survey of(const Trie& trie, const Scope& scope);
};

}  // namespace reprise::cache
