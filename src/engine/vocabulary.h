#pragma once

#include <string>
#include <string_view>

#include "types/token.h"

struct llama_vocab;

namespace reprise::engine {

// A view of a model's tokenizer. Threads may share it. Tokens passed in must satisfy contains().
class Vocabulary {
public:
    explicit Vocabulary(const llama_vocab* vocab) : vocab_(vocab) {}

    int size() const;
    int type() const;
    bool contains(std::int64_t token) const { return token >= 0 && token < size(); }

    struct Specials {
        bool add = false;   // Add the start token, where the model wants one.
        bool parse = true;  // Read text that spells a control token as that token.
    };
    Tokens tokenize(std::string_view text, Specials specials) const;
    // Tokenizes text that continues other text, without the space that some tokenizers put first.
    Tokens tokenize_rest(std::string_view text) const;

    // A token's bytes, which need not be whole characters. Control tokens are spelled out, and a tile's cells
    // have none.
    std::string piece(Token token) const;
    std::string text(TokenSpan tokens) const;

    bool is_control(Token token) const;
    bool is_marker(Token token) const;  // A control token, or one that was added to the tokenizer.
    bool ends_reply(Token token) const;
    Tokens reply_ends() const;
    TokenSpan suppressed() const;  // Tokens that the model file forbids.

    // The fill-in-the-middle tokens. Each is negative if the model has none.
    struct Infill {
        Token prefix, suffix, middle, repository, file;
    };
    Infill infill() const;

    bool adds_start() const;
    std::string start_text() const;
    std::string end_text() const;

    const llama_vocab* handle() const { return vocab_; }

private:
    const llama_vocab* vocab_;
};

}  // namespace reprise::engine
