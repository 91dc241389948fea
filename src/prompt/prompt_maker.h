#pragma once

#include <atomic>
#include <string>
#include <string_view>
#include <vector>

#include "base/errors.h"
#include "base/lru.h"
#include "base/markers.h"
#include "cache/prompt.h"
#include "engine/vocabulary.h"
#include "prompt/rendered_prompt.h"

namespace reprise::prompt {

class TooLong : public InvalidInput {
public:
    TooLong(int prompt_tokens, int context_size, bool estimated = false);

    int tokens;  // For a very long text, estimated from its beginning.
    int context;
};

// What a chat template writes between two texts, which shows the token that opens a message.
struct Seams {
    std::vector<std::string> between_messages;
    std::string before_tool_result;
};

// Turns text or tokens into a prompt that fits the context. Thread-safe.
class PromptMaker {
public:
    PromptMaker(const engine::Vocabulary& vocabulary, const Seams& seams, int context_size);

    // These throw InvalidInput or TooLong.
    Tokens tokenize(std::string_view text, bool starts_prompt) const;
    cache::Prompt from_tokens(Tokens tokens) const;
    cache::Prompt from_rendered(const RenderedPrompt& rendered) const;
    void refuse_if_huge(std::string_view text) const;

    int context_size() const { return context_size_; }
    // The position from which `tokens` spell at least their last `bytes` bytes.
    int position_from_end(TokenSpan tokens, std::size_t bytes) const;

private:
    int piece_size(Token token) const;
    std::size_t spelled_after(const RenderedPrompt& rendered, std::size_t place) const;
    void append(const RenderedPrompt& rendered, std::size_t from, std::size_t to, Tokens& tokens) const;
    void append_part(const RenderedPrompt& rendered, std::string_view part, bool begins, Tokens& tokens) const;

    engine::Vocabulary vocabulary_;
    int context_size_;
    Tokens openers_;  // The tokens that open a message.
    Markers opener_spellings_;
    // By token, and zero until first needed. Asking the engine for each token of a long prompt takes milliseconds.
    mutable std::vector<std::atomic<int>> piece_sizes_;
    // Caches tokenized messages: each turn repeats all earlier ones, and some tokenizers take milliseconds for each.
    // Entries are separate for each scope, or timing would reveal what others have sent.
    mutable Lru<Tokens> known_parts_;
};

}  // namespace reprise::prompt
