#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "types/media.h"
#include "types/scope.h"

namespace reprise::prompt {

// A prompt's text, with instructions for the tokenizer. Offsets are in bytes, and sorted.
struct RenderedPrompt {
    // Text whose tokens are given.
    struct FixedTokens {
        std::size_t start = 0;
        std::size_t end = 0;
        Tokens tokens;
    };

    std::string text;
    std::vector<std::size_t> cuts;  // No token may straddle one of these offsets.
    std::vector<FixedTokens> fixed;
    std::optional<std::size_t> lasting;  // The length of the prefix that the next turn is expected to share.
    Scope scope;
    Tiles tiles;            // The image tiles among the fixed tokens.
    bool is_cached = true;  // Whether its messages may enter the tokenizer cache.

    // The range must lie after the last fixed tokens.
    void replace(std::size_t start, std::size_t end, const std::string& other);
    // Replaces all from `end` on with what the other has from `start` on.
    void replace_end(std::size_t end, const RenderedPrompt& other, std::size_t start);
};

}  // namespace reprise::prompt
