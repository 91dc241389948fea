// Gives recalled replies the tokens that they were generated with, where the template has printed them.
#pragma once

#include "chat/recall.h"
#include "chat/reply_parser.h"
#include "chat/shield.h"
#include "engine/vocabulary.h"
#include "prompt/draft.h"

namespace reprise::models {

struct Splicer {
    const engine::Vocabulary& vocabulary;
    const chat::ReplyFormat& format;
    const chat::Markers& markers;
    const std::string& tools;

    // A reply is touched only if all before it is the prompt that it followed. Otherwise its state is of no use.
    void splice(prompt::Draft& draft, const chat::Recall::Memories& replies) const;

private:
    std::optional<std::size_t> printed_size(std::string_view text, const chat::Recall::Memory& memory,
                                            const std::string& said, const std::string& end) const;
    bool means(const chat::Message& reply, std::string_view prompt, std::string_view printed) const;
    void pin(prompt::Draft& draft, std::size_t start, TokenSpan tokens) const;
};

}  // namespace reprise::models
