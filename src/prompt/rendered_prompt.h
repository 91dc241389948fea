#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "types/media.h"
#include "types/scope.h"

namespace reprise::prompt {

// A prompt's text, with what the tokenizer has to know of it. Places are in bytes, and in order.
struct RenderedPrompt {
    // Text whose tokens are given.
    struct FixedTokens {
        std::size_t start = 0;
        std::size_t end = 0;
        Tokens tokens;
    };

    std::string text;
    std::vector<std::size_t> cuts;  // No token spans one.
    std::vector<FixedTokens> fixed;
    std::optional<std::size_t> lasting;  // How much of it the next turn's prompt is expected to keep.
    Scope scope;
    Tiles tiles;            // Of the pins.
    bool is_cached = true;  // In the cache of tokenized messages.

    // Only after the last pin.
    void replace(std::size_t start, std::size_t end, const std::string& other) {
        const auto move = [&](std::size_t place) {
            return place < end ? std::min(place, start) : place - end + start + other.size();
        };
        text.replace(start, end - start, other);
        std::ranges::transform(cuts, cuts.begin(), move);
        if (lasting) lasting = move(*lasting);
    }
};

}  // namespace reprise::prompt
