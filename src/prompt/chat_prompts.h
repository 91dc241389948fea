#pragma once

#include <optional>

#include "base/text.h"
#include "chat/recall.h"
#include "prompt/chat_style.h"
#include "prompt/prompt_maker.h"
#include "prompt/settings.h"

namespace reprise::prompt {

// A conversation with its replies put back as they were generated.
struct Recalled {
    chat::Conversation conversation;
    chat::Recall::Memories replies;
};

// A chat request together with its rendered and tokenized prompt.
struct Turn {
    chat::Conversation conversation;  // As the client sent its replies, before recall.
    chat::Recall::Position place;
    Recalled recalled;  // What was rendered. It is kept only if the conversation may defer edits.
    RenderedPrompt rendered;
    cache::Prompt prompt;
    bool has_recalled = false;
    bool has_recalled_reasoning = false;
};

// A reply that its client has received to the end.
struct FinishedReply {
    chat::Message message;
    Tokens tokens;  // Without a stop string's.
    bool cut_off = false;
    bool changed_prompt = false;  // The context filled up, and decode resumed from the prompt without recall.
};

// Turns conversations into prompts, preferring an equivalent form that the KV cache already holds. Thread-safe.
class ChatPrompts {
public:
    // These are not owned, and must outlive it.
    struct Parts {
        const engine::Vocabulary& vocabulary;
        const ChatStyles& styles;
        const PromptMaker& maker;
    };

    ChatPrompts(const Parts& parts, const ChatSettings& settings, ValueStore* values);

    // These throw InvalidInput; only prepare() throws TooLong. `with_next_turn` renders a second time, to find where
    // the next turn will diverge.
    Turn prepare(chat::Conversation conversation, bool with_next_turn = false);
    // For a conversation that may be too long. It has no recall.
    std::string plain_text_of(chat::Conversation conversation);
    int count_tokens(const chat::Conversation& conversation);
    // Cheaper than prepare(), and the same text unless the context is full.
    std::string sketch(chat::Conversation conversation);
    // The turn with its replies as the client sent them. Nothing if that changes nothing, or does not render.
    std::optional<Turn> without_recall(const Turn& turn, bool drops_kept_tools = false) const;
    // These are the two halves of sketch().
    Recalled recall(chat::Conversation conversation);
    RenderedPrompt rendered(Recalled recalled, bool with_next_turn) const;
    // Where a message's text ends in `text`, the conversation's rendering. Nothing if the template hides that.
    std::optional<std::size_t> end_of_message(Recalled recalled, std::size_t index, const std::string& text) const;

    // Call this for each request that is submitted.
    void remember_request(const Turn& turn);
    // `bare` is the turn without recall.
    void remember(const Turn& turn, const Turn& bare, const FinishedReply& outcome);
    // From now on, the replies before this position stay as the client sends them.
    void let_go(const chat::Recall::Position& next);
    bool recalls() const { return recall_.has_value(); }

private:
    void clean(chat::Conversation& conversation);
    chat::Recall::Restored restore(chat::Conversation& conversation);
    void write(Turn& turn, Recalled recalled, bool with_next_turn) const;
    void keep_last_loop(Turn& turn);
    void write_without_recall(Turn& turn, bool with_next_turn) const;

    Parts parts_;
    bool keeps_billing_header_;
    std::string sentinel_ = '~' + random_word(16);
    std::optional<chat::Recall> recall_;
};

}  // namespace reprise::prompt
