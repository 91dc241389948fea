// A chat request, in no API's dialect.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "chat/image_marks.h"
#include "types/scope.h"

namespace reprise::chat {

// Placeholder reasoning, for templates that only test whether a reply has any.
inline constexpr const char* kTraceOfReasoning = "\n";

struct ToolCall {
    std::string id;
    std::string name;
    std::string arguments;  // Usually JSON, but a model may write anything.
};

struct Message {
    std::string role;
    std::string content;
    std::optional<std::string> reasoning;
    std::vector<ToolCall> tool_calls;
    std::string tool_call_id;
    std::string name;
    bool recalled = false;  // The model wrote it, so its content came before its calls.
};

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

    const std::string& callable_tools() const { return all_tools.empty() ? tools : all_tools; }

    // A last message from the assistant is a prefix that the reply continues.
    bool continues_reply() const {
        return may_continue && add_generation_prompt && !messages.empty() && messages.back().role == "assistant" &&
               messages.back().tool_calls.empty();
    }
};

}  // namespace reprise::chat
