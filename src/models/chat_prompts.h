#pragma once

#include <optional>

#include "chat/recall.h"
#include "chat/shield.h"
#include "chat/template.h"
#include "models/generation.h"
#include "models/settings.h"
#include "prompt/prompt_maker.h"

namespace reprise::models {

// A chat request with its prompt.
struct Turn {
    chat::Conversation conversation;  // Without what was recalled of its replies.
    chat::Recall::Place place;
    std::string text;
    cache::Prompt prompt;
};

// Turns conversations into prompts that match what the cache holds, as far as they mean the same. Threads may share it.
class ChatPrompts {
public:
    // All of these must outlive it.
    struct Parts {
        const engine::Vocabulary& vocabulary;
        const chat::Template& chat_template;
        const chat::ReplyFormat& format;
        const prompt::PromptMaker& maker;
    };

    ChatPrompts(const Parts& parts, const ChatSettings& settings, Shelf* shelf);

    // These throw InvalidInput. Only prepare() throws TooLong.
    // The outlook, where the next turn will differ, takes a second rendering.
    Turn prepare(chat::Conversation conversation, bool with_outlook = false);
    std::string text_of(const chat::Conversation& conversation);
    int count_tokens(const chat::Conversation& conversation);
    // Cheaper than prepare(), and the same text unless the context is nearly full.
    std::string sketch(chat::Conversation conversation);

    void remember(const Turn& turn, const Outcome& outcome);
    bool recalls() const { return recall_.has_value(); }

private:
    void clean(chat::Conversation& conversation);
    chat::Recall::Restored restore(chat::Conversation& conversation);
    prompt::Draft draft(chat::Conversation conversation, const chat::Recall::Memories& replies,
                        bool with_outlook) const;

    Parts parts_;
    bool keeps_billing_header_;
    chat::Shield shield_;
    std::optional<chat::Recall> recall_;
};

}  // namespace reprise::models
