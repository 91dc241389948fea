// A chat request, in no API's dialect.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "chat/image_marks.h"
#include "chat/origin.h"
#include "types/scope.h"

namespace reprise::chat {

// Placeholder reasoning, for templates that only test whether a reply has any.
inline constexpr const char* kTraceOfReasoning = "\n";

struct ToolCall {
    std::string id;
    std::string name;
    std::string arguments;  // Usually JSON, but a model may write anything.

    bool operator==(const ToolCall&) const = default;
};

struct Message {
    std::string role;
    std::string content;
    std::optional<std::string> reasoning;
    std::vector<ToolCall> tool_calls;
    std::string tool_call_id;
    std::string name;
    bool recalled = false;      // The model wrote it, so its content came before its calls.
    std::optional<int> source;  // Its index in the request's list of messages or items, if it is from there.
};

inline void append_paragraph(std::string& text, const std::string& more) {
    text += (text.empty() ? "" : "\n\n") + more;
}

inline int count_replies(std::span<const Message> messages) {
    return static_cast<int>(std::ranges::count(messages, "assistant", &Message::role));
}

struct Conversation {
    std::vector<Message> messages;
    std::string tools;      // A JSON array in OpenAI's form, or empty.
    std::string all_tools;  // With any that only a message describes. Empty: just `tools`.
    std::string variables;  // A JSON object for the template, or empty.
    bool add_generation_prompt = true;
    bool may_continue = true;
    bool is_cached = true;  // Otherwise the request may read the caches and recall, but adds nothing to them.
    // Recall is keyed by these, so one client's replies never reach another.
    Digest client;  // Of its API key and salt.
    std::string session;
    Scope scope;  // Of its prompt.
    Images images;
    Origin origin;
    bool has_kept_tools = false;     // The client has left `tools` out, so they are described but cannot be called.
    bool may_defer = false;          // Its prompt may be made from an earlier request's.
    bool may_share_opening = false;  // That request may be another conversation's, since no stranger shares its scope.

    const std::string& described_tools() const { return all_tools.empty() ? tools : all_tools; }
    std::string callable_tools() const { return has_kept_tools ? "" : described_tools(); }

    // Notes that the messages from `first` on were read from the request's entry at `index`.
    void mark_source(std::size_t first, int index) {
        for (; first < messages.size(); ++first) messages[first].source = index;
    }

    // A last message from the assistant is a prefix that the reply continues.
    bool continues_reply() const {
        return may_continue && add_generation_prompt && !messages.empty() && messages.back().role == "assistant" &&
               messages.back().tool_calls.empty();
    }
};

}  // namespace reprise::chat
