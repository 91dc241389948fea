#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "engine/vocabulary.h"

namespace reprise::speculation {

// It parts runs of tokens that do not continue each other. Like an image's cell, it is negative and has no text.
inline constexpr Token kEndOfPhrase = -1;

// The model's tokenizer, as far as the copier needs it.
struct Speller {
    std::function<std::string(Token)> piece;
    std::function<Tokens(std::string_view)> tokenize;  // For text that continues other text.

    static Speller of(const engine::Vocabulary& vocabulary) {
        return {.piece = [vocabulary](Token token) { return vocabulary.piece(token); },
                .tokenize =
                    [vocabulary](std::string_view text) {
                        try {
                            return vocabulary.tokenize_rest(text);
                        } catch (const std::invalid_argument&) {
                            return Tokens();  // A model can write bytes that are beyond Unicode.
                        }
                    }};
    }
};

}  // namespace reprise::speculation
