#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "engine/vocabulary.h"

namespace reprise::speculation {

// The model's tokenizer, as far as the copier needs it.
struct Speller {
    std::function<std::string(Token)> piece;
    std::function<Tokens(std::string_view)> tokenize;  // For text that continues other text.

    static Speller of(const engine::Vocabulary& vocabulary) {
        return {.piece = [vocabulary](Token token) { return vocabulary.piece(token); },
                .tokenize = [vocabulary](std::string_view text) { return vocabulary.tokenize_rest(text); }};
    }
};

}  // namespace reprise::speculation
