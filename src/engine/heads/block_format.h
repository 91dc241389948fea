#pragma once

#include <vector>

#include "engine/model.h"

namespace reprise::engine {

// What a DFlash or DSpark drafter reads and writes, as its file and the settings say.
struct BlockFormat {
    std::vector<int> layers;  // The model's layers whose inputs it reads.
    Token mask = 0;           // It stands for each token that is to be drafted.
    int drafts = 0;           // The tokens that one block drafts.
    // Whether the row of the block's first token holds the first draft. Otherwise each mask's row holds its own token.
    bool drafts_from_first = false;
    bool is_causal = false;  // Whether a token of the block attends only to those before it.
    int candidates = 0;      // DFlash 2 has a selector, which chooses among this many tokens for each row.

    // The model's head must be of one of those kinds.
    static BlockFormat of(const Model& model, const ContextSettings& settings);

    int tokens() const { return drafts + (drafts_from_first ? 0 : 1); }
};

}  // namespace reprise::engine
