// What the tests of the reply parser share.
#pragma once

#include "base/text.h"
#include "chat/json.h"
#include "chat/probes.h"
#include "chat/reply_parser.h"
#include "templates.h"

namespace reprise::chat::replies {

inline constexpr const char* kTools =
    R"([{"type": "function", "function": {"name": "edit", "description": "d", "parameters": {
    "type": "object", "required": ["text"], "properties": {
        "text": {"type": "string", "description": "d"}, "digits": {"type": "string", "description": "d"},
        "line": {"type": "integer", "description": "d"}, "force": {"type": "boolean", "description": "d"},
        "tags": {"type": "array", "items": {"type": "string"}, "description": "d"}}}}}])";

// Reasoning, content, and each call's name and arguments.
using Parts = std::vector<std::string>;

inline Parts parts_of(const Delta& delta) {
    Parts parts = {delta.reasoning, delta.content};
    for (const CallPiece& call : delta.calls) parts.insert(parts.end(), {call.name, call.arguments});
    return parts;
}

inline ReplyParser parser_for(const ReplyFormat& format, std::string_view prompt) {
    static const auto kKnown = std::make_shared<Tools>(kTools);
    return {format, prompt, {.tools = kKnown}};
}

template <class NextSize>
Delta read_in_pieces(ReplyParser parser, std::string_view text, Flow end, NextSize next_size) {
    Delta all;
    while (!text.empty()) all += parser.feed(take(text, next_size()));
    return all += parser.feed("", end);
}

// What the template prints for some calls, from the first marker on.
inline std::string printed_calls(const Template& chat_template, const ReplyFormat& format, const Json& arguments,
                                 int calls) {
    Message reply = probes::say("assistant", "");
    reply.tool_calls.assign(calls, {"abcdefghi", "edit", to_text(arguments)});
    const std::string text =
        probes::after(chat_template.render({.messages = {probes::say("user", probes::kQuestion), reply},
                                            .tools = kTools,
                                            .add_generation_prompt = false}),
                      probes::kQuestion);
    if (format.harmony) return probes::between(text, "<|start|>assistant", "<|call|>");
    std::string_view rest = text;
    while (!rest.empty() && format.calls && format.calls->open.match(rest, Flow::complete).fit != Fit::yes)
        take(rest, 1);
    return std::string(rest);
}

}  // namespace reprise::chat::replies
