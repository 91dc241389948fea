#pragma once

#include <string>
#include <vector>

#include "chat/conversation.h"
#include "chat/early_content.h"
#include "chat/efforts.h"
#include "chat/history_mender.h"
#include "chat/jinja.h"
#include "chat/late_system.h"

namespace reprise::chat {

struct TemplateSettings {
    std::string source;  // Empty: ChatML.
    std::string start_text;
    std::string end_text;
    bool tokenizer_adds_start = false;
    std::string variables;  // A JSON object of defaults, or empty.
};

// A model's chat template, with messages put into the form that it takes. Thread-safe.
class Template {
public:
    explicit Template(TemplateSettings settings);

    const std::string& source() const { return settings_.source; }

    // Throws InvalidInput if the template refuses every form of the conversation.
    std::string render(const Conversation& conversation) const;
    // Empty if it refuses.
    std::string try_render(Conversation conversation) const;
    // Whether it has a form of its own for calls. Otherwise those in a history are written as text.
    bool prints_calls() const;
    bool prints_parallel_calls() const { return !needs_.single_calls; }
    // Whether it is in gpt-oss's format.
    bool is_harmony() const { return is_harmony_; }
    // Whether the model gets to see the definitions of tools.
    bool prints_tools() const { return prints_tools_; }
    // Whether a user message stays as it was first rendered only if the reply to it has reasoning, as in Jamba's.
    // `variables` is as in Conversation.
    bool needs_trace_of_reasoning(const std::string& variables) const;
    // Renders the conversation with a synthetic reply and another user message. Empty if the template refuses.
    std::string try_render_next_turn(Conversation conversation) const;

    // What it writes between the texts of messages, and between a tool call's argument and its result.
    std::vector<std::string> seams_between_messages() const;
    std::string seam_before_tool_result() const;

private:
    // The workarounds that this template needs, found by probing.
    struct Needs {
        bool content_parts = false;
        bool arguments_as_text = false;
        bool arguments_as_object = false;
        bool thinking_field = false;
        bool single_calls = false;
    };

    std::string render_whole(Conversation conversation) const;
    std::string render_as_is(const Conversation& conversation) const;
    void probe_needs();

    TemplateSettings settings_;
    Jinja jinja_;
    Needs needs_;
    bool prints_tools_ = false;
    bool is_harmony_ = false;
    Efforts efforts_;
    HistoryMender mender_;
    LateSystem late_system_;
    EarlyContent early_content_;
};

}  // namespace reprise::chat
