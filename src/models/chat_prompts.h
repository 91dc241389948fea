#pragma once

#include <optional>

#include "chat/recall.h"
#include "models/chat_style.h"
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
    bool has_recalled = false;
    bool has_recalled_reasoning = false;
};

// Turns conversations into prompts that match what the cache holds, as far as they mean the same. Threads may share it.
class ChatPrompts {
public:
    // All of these must outlive it.
    struct Parts {
        const engine::Vocabulary& vocabulary;
        const ChatStyles& styles;
        const prompt::PromptMaker& maker;
    };

    ChatPrompts(const Parts& parts, const ChatSettings& settings, Shelf* shelf);

    // These throw InvalidInput. Only prepare() throws TooLong.
    // The outlook, where the next turn will differ, takes a second rendering.
    Turn prepare(chat::Conversation conversation, bool with_outlook = false);
    std::string text_of(const chat::Conversation& conversation);
    int count_tokens(const chat::Conversation& conversation);
    // Cheaper than prepare(), and the same text unless the context is full.
    std::string sketch(chat::Conversation conversation);
    // The turn as its client has counted it. Nothing if it has recalled nothing, or cannot do without.
    std::optional<Turn> without_recall(const Turn& turn) const;

    // `bare` is the turn without recall.
    void remember(const Turn& turn, const Turn& bare, const Outcome& outcome);
    // The conversation's next prompts will leave the replies before this place as the client sends them.
    void let_go(const chat::Recall::Place& next);
    bool recalls() const { return recall_.has_value(); }

private:
    void clean(chat::Conversation& conversation);
    chat::Recall::Restored restore(chat::Conversation& conversation);
    void write(Turn& turn, prompt::Draft written) const;
    void write_without_recall(Turn& turn, bool with_outlook) const;
    prompt::Draft draft(chat::Conversation conversation, const chat::Recall::Memories& replies,
                        bool with_outlook) const;

    Parts parts_;
    bool keeps_billing_header_;
    std::optional<chat::Recall> recall_;
};

}  // namespace reprise::models
