#pragma once

#include <functional>
#include <string>

#include "chat/conversation.h"

namespace reprise::chat {

// Compactions, interruptions and edits leave histories that templates refuse, or from which they drop text. This brings
// such a history into a form that the template takes. A message's form depends only on the messages before it, so a
// history that grows keeps its earlier bytes.
class HistoryMender {
public:
    // Throws InvalidInput where the template refuses.
    using Render = std::function<std::string(const Conversation&)>;

    // What is done to a history. Each rule is on only if probing shows that the template needs it.
    struct Rules {
        bool system_as_question = false;
        bool calls_as_text = false;
        bool results_as_text = false;
        bool short_ids = false;
        bool text_apart_from_calls = false;
        bool lone_results_as_text = false;
        bool no_empty_messages = false;
        bool some_question = false;
        bool question_first = false;
        bool no_call_last = false;
        bool alternation = false;

        bool operator==(const Rules&) const = default;
    };

    // Changes nothing.
    HistoryMender() = default;
    explicit HistoryMender(const Render& render);

    std::string render(const Conversation& conversation, const Render& render) const;
    bool keeps_calls() const { return !rules_.calls_as_text; }

private:
    std::string render_by(Rules rules, Conversation conversation, const Render& render) const;
    bool shows_all(std::string_view shape, const Render& render) const;
    void probe_fillers(const Render& render);

    Rules rules_;
    // A filler is a message that is added only to satisfy the template. It has this text, and is cut from the result.
    std::string filler_;
    std::vector<std::string> printed_fillers_;
};

}  // namespace reprise::chat
