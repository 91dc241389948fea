// An opening is what a conversation has in common with the others of its agent: the tools, the system text, and the
// context around the first question. It holds none of the user's own words.
#pragma once

#include <optional>
#include <vector>

#include "base/mutex.h"
#include "base/value_store.h"
#include "chat/conversation.h"

namespace reprise::prompt {

struct Opening {
    // Nothing if the conversation has no question, or has an image before it.
    static std::optional<Opening> of(const chat::Conversation& conversation);

    // The blocks of context in its user messages.
    int blocks() const;
    // The conversation up to the end of its own opening, with this one in the place of that.
    chat::Conversation around_question_of(const chat::Conversation& conversation) const;

    std::string tools;
    std::string variables;
    std::vector<chat::Message> before;  // System messages, and user messages that are only context.
    std::string context;                // The question's message begins with this.
    std::vector<chat::Message> after;   // The system messages that follow the question.
};

// Claude Code sends long standing instructions after the first question, where no other conversation can share them.
// This puts the question after them, and returns their size in bytes. Zero if the conversation is not of that kind.
std::size_t put_question_last(chat::Conversation& conversation);

// The openings of the latest prompts of each person, also from before a restart. Thread-safe.
class Openings {
public:
    // The store may be null. It is not owned, and must outlive this.
    explicit Openings(ValueStore* values) : lists_(kBytes, values), openings_(kBytes, values) {}

    // The latest come first.
    std::vector<std::shared_ptr<const Opening>> known_to(const chat::Conversation& conversation);
    void remember(const chat::Conversation& conversation);

private:
    static constexpr std::size_t kBytes = std::size_t{8} << 20U;

    struct Codec {
        using Value = Opening;
        static std::size_t bytes(const Opening& opening) { return encode(opening).size(); }
        static std::string encode(const Opening& opening);
        static std::optional<Opening> decode(const std::string& encoded);
    };

    Mutex mutex_;                     // It keeps two changes of a list apart.
    PersistentLru<TextCodec> lists_;  // For a person, the names of openings, each on a line.
    PersistentLru<Codec> openings_;
};

}  // namespace reprise::prompt
