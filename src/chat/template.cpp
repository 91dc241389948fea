#include "chat/template.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/text.h"
#include "chat/json.h"

namespace reprise::chat {
namespace {

constexpr const char* kChatMl =
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";

// Texts that no template has, and that none would escape or trim.
constexpr const char* kQuestion = "QZXquestion";
constexpr const char* kAnswer = "JZXanswer";
constexpr const char* kFollowUp = "VZXfollowup";
constexpr const char* kArgument = "KZXargument";
constexpr const char* kResult = "WZXresult";
constexpr const char* kCallId = "call00001";  // Mistral's templates insist on nine characters.

TemplateSettings with_source(TemplateSettings settings) {
    if (settings.source.empty()) settings.source = kChatMl;
    return settings;
}

Message say(const char* role, const char* text) { return {.role = role, .content = text}; }

Conversation tool_loop() {
    Message call = say("assistant", "");
    call.tool_calls = {{.id = kCallId, .name = "f", .arguments = to_text({{"key", kArgument}})}};
    Message result = say("tool", kResult);
    result.tool_call_id = kCallId;
    return {
        .messages = {say("user", kQuestion), call, result},
        .tools = R"([{"type": "function", "function": {"name": "f", "description": "d", "parameters": {"type": "object",
                       "properties": {"key": {"type": "string", "description": "d"}}, "required": ["key"]}}}])"};
}

std::string between(const std::string& text, std::string_view before, std::string_view after) {
    const std::size_t from = text.find(before);
    const std::size_t to = text.find(after, from);
    return to == std::string::npos ? "" : text.substr(from + before.size(), to - from - before.size());
}

Json call_to_json(const ToolCall& call, bool arguments_as_text) {
    Json arguments = call.arguments;
    try {
        if (!arguments_as_text) arguments = call.arguments.empty() ? Json::object() : parse_json(call.arguments);
    } catch (const InvalidInput&) {
        arguments = call.arguments;  // A model wrote it, and the conversation has to go on.
    }
    Json json = {{"type", "function"}, {"function", {{"name", call.name}, {"arguments", std::move(arguments)}}}};
    if (!call.id.empty()) json["id"] = call.id;
    return json;
}

}  // namespace

Template::Template(TemplateSettings settings) : settings_(with_source(std::move(settings))), jinja_(settings_.source) {
    probe_needs();
}

void Template::probe_needs() {
    // A need is taken on only if it cures a failure.
    const auto probe = [&](bool& need, const Conversation& conversation, const char* expected) {
        if (contains(try_render(conversation), expected)) return;
        need = true;
        need = contains(try_render(conversation), expected);
    };
    probe(needs_.content_parts, {.messages = {say("user", kQuestion)}}, kQuestion);
    probe(needs_.arguments_as_text, tool_loop(), kArgument);
    Conversation reasoned = tool_loop();
    reasoned.messages[1].reasoning = kAnswer;
    probe(needs_.thinking_field, reasoned, kAnswer);
}

std::string Template::render(const Conversation& conversation) const {
    if (!conversation.continues_reply()) return render_as_is(conversation);
    Conversation open = conversation;
    open.add_generation_prompt = false;
    open.messages.back().content += kAnswer;
    const std::string text = render_as_is(open);
    const std::size_t end = text.rfind(kAnswer);
    if (end == std::string::npos) throw InvalidInput("the chat template cannot continue an assistant message");
    return text.substr(0, end);
}

std::string Template::render_as_is(const Conversation& conversation) const {
    // As in llama-server: think, and keep the reasoning of earlier turns where the template can.
    Json variables = {{"bos_token", settings_.start_text}, {"eos_token", settings_.end_text}, {"enable_thinking", true},
                      {"preserve_thinking", true},         {"clear_thinking", false},         {"drop_thinking", false},
                      {"truncate_history_thinking", false}};
    if (!settings_.variables.empty()) variables.update(parse_json(settings_.variables));
    if (!conversation.variables.empty()) variables.update(parse_json(conversation.variables));
    variables["add_generation_prompt"] = conversation.add_generation_prompt;
    if (!conversation.tools.empty()) variables["tools"] = parse_json(conversation.tools);

    Json& messages = variables["messages"] = Json::array();
    for (const Message& message : conversation.messages) {
        Json& json = messages.emplace_back();
        json["role"] = message.role;
        json["content"] =
            needs_.content_parts ? Json::array({{{"type", "text"}, {"text", message.content}}}) : Json(message.content);
        if (message.reasoning) json["reasoning_content"] = *message.reasoning;
        // Harmony has one place for the text beside a call, and refuses two.
        if (message.reasoning && needs_.thinking_field && (message.tool_calls.empty() || message.content.empty())) {
            json["thinking"] = *message.reasoning;
        }
        if (!message.name.empty()) json["name"] = message.name;
        if (!message.tool_call_id.empty()) json["tool_call_id"] = message.tool_call_id;
        for (const ToolCall& call : message.tool_calls)
            json["tool_calls"].push_back(call_to_json(call, needs_.arguments_as_text));
    }

    std::string text = jinja_.render(to_text(variables));
    if (settings_.tokenizer_adds_start && text.starts_with(settings_.start_text))
        text.erase(0, settings_.start_text.size());
    return text;
}

// Empty if the template refuses.
std::string Template::try_render(const Conversation& conversation) const {
    try {
        return render_as_is(conversation);
    } catch (const InvalidInput&) {
        return "";
    }
}

std::optional<std::size_t> Template::lasting_bytes(Conversation conversation, const std::string& rendered) const {
    if (!conversation.continues_reply()) conversation.messages.push_back(say("assistant", kAnswer));
    conversation.messages.push_back(say("user", kFollowUp));
    const std::string next = try_render(conversation);
    if (next.empty()) return std::nullopt;
    return std::ranges::mismatch(rendered, next).in1 - rendered.begin();
}

std::vector<std::string> Template::seams_between_messages() const {
    const std::string text =
        try_render({.messages = {say("user", kQuestion), say("assistant", kAnswer), say("user", kFollowUp)}});
    return {between(text, kQuestion, kAnswer), between(text, kAnswer, kFollowUp)};
}

std::string Template::seam_before_tool_result() const { return between(try_render(tool_loop()), kArgument, kResult); }

}  // namespace reprise::chat
