#pragma once

#include <optional>

#include "chat/recall.h"
#include "prompt/chat_style.h"
#include "prompt/prompt_maker.h"
#include "prompt/settings.h"

namespace reprise::prompt {

// A chat request with its prompt.
struct Turn {
    chat::Conversation conversation;  // Without what was recalled of its replies.
    chat::Recall::Position place;
    std::string text;
    cache::Prompt prompt;
    bool has_recalled = false;
    bool has_recalled_reasoning = false;
};

// A reply that its client has received to the end.
struct FinishedReply {
    chat::Message message;
    Tokens tokens;  // Without a stop string's.
    bool cut_off = false;
    bool changed_prompt = false;  // It went on from the plan's shorter prompt.
};

// Turns conversations into prompts that match what the cache holds, as far as they mean the same. Threads may share it.
class ChatPrompts {
public:
    // All of these must outlive it.
    struct Parts {
        const engine::Vocabulary& vocabulary;
        const ChatStyles& styles;
        const PromptMaker& maker;
    };

    ChatPrompts(const Parts& parts, const ChatSettings& settings, ValueStore* values);

    // These throw InvalidInput. Only prepare() throws TooLong.
    // The outlook, where the next turn will differ, takes a second rendering.
    Turn prepare(chat::Conversation conversation, bool with_next_turn = false);
    std::string text_of(const chat::Conversation& conversation);
    int count_tokens(const chat::Conversation& conversation);
    // Cheaper than prepare(), and the same text unless the context is full.
    std::string sketch(chat::Conversation conversation);
    // The turn as its client has counted it. Nothing if it has recalled nothing, or cannot do without.
    std::optional<Turn> without_recall(const Turn& turn) const;

    // `bare` is the turn without recall.
    void remember(const Turn& turn, const Turn& bare, const FinishedReply& outcome);
    // The conversation's next prompts will leave the replies before this place as the client sends them.
    void let_go(const chat::Recall::Position& next);
    bool recalls() const { return recall_.has_value(); }

private:
    void clean(chat::Conversation& conversation);
    chat::Recall::Restored restore(chat::Conversation& conversation);
    void write(Turn& turn, RenderedPrompt written) const;
    void write_without_recall(Turn& turn, bool with_next_turn) const;
    RenderedPrompt rendered(chat::Conversation conversation, const chat::Recall::Memories& replies,
                            bool with_next_turn) const;

    Parts parts_;
    bool keeps_billing_header_;
    std::optional<chat::Recall> recall_;
};

}  // namespace reprise::prompt
