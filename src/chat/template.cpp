#include "chat/template.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/text.h"
#include "chat/json.h"
#include "chat/probes.h"

namespace reprise::chat {
namespace {

constexpr const char* kChatMl =
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";

constexpr std::size_t kMessageMembers = 7;

using namespace probes;

TemplateSettings with_source(TemplateSettings settings) {
    if (settings.source.empty()) settings.source = kChatMl;
    return settings;
}

// An ordered object copies all its values whenever it grows.
Json object_for(std::size_t members) {
    Json json = Json::object();
    json.get_ref<Json::object_t&>().reserve(members);
    return json;
}

Json call_to_json(const ToolCall& call, bool as_text, bool as_object) {
    std::optional<Json> arguments;
    if (!as_text) arguments = try_parse_json(call.arguments.empty() ? "{}" : call.arguments);
    // A model may have written anything, and the conversation has to go on.
    if (as_object && !(arguments && arguments->is_object())) arguments = Json{{"arguments", call.arguments}};
    Json json = object_for(3);
    json["type"] = "function";
    Json& function = json["function"] = object_for(2);
    function["name"] = call.name;
    function["arguments"] = arguments ? std::move(*arguments) : Json(call.arguments);
    if (!call.id.empty()) json["id"] = call.id;
    return json;
}

// Gives each call a message of its own, followed by its result.
std::vector<Message> separate_calls(std::vector<Message> messages) {
    std::vector<Message> separated;
    for (auto next = messages.begin(); next != messages.end();) {
        Message& message = *next++;
        if (message.tool_calls.size() < 2) {
            separated.push_back(std::move(message));
            continue;
        }
        const auto end = std::find_if(next, messages.end(), [](const Message& other) { return other.role != "tool"; });
        for (const ToolCall& call : std::exchange(message.tool_calls, {})) {
            separated.emplace_back(std::exchange(message, say("assistant", ""))).tool_calls = {call};
            const auto own = std::find_if(next, end, [&](const Message& it) { return it.tool_call_id == call.id; });
            if (own != end) std::rotate(next, own, own + 1);
            if (next != end) separated.push_back(std::move(*next++));
        }
    }
    return separated;
}

// As in llama-server: think, and keep the reasoning of earlier turns, under each name that templates have for that.
Json with_defaults(const Json& given) {
    const bool preserve = given.value("preserve_reasoning", Json()) != false;
    Json variables = {{"enable_thinking", true},
                      {"preserve_thinking", preserve},
                      {"clear_thinking", !preserve},
                      {"drop_thinking", !preserve},
                      {"truncate_history_thinking", !preserve}};
    variables.update(given);
    return variables;
}

}  // namespace

Template::Template(TemplateSettings settings) : settings_(with_source(std::move(settings))), jinja_(settings_.source) {
    probe_needs();
    const auto probe = [this](const Conversation& conversation) { return try_render(conversation); };
    efforts_ = Efforts([&](const std::string& variables) {
        return !probe({.messages = {say("user", kQuestion)}, .variables = variables}).empty();
    });
    is_harmony_ =
        contains(probe({.messages = {say("user", kQuestion), say("assistant", kAnswer), say("user", kFollowUp)}}),
                 std::string("<|channel|>final<|message|>") + kAnswer);
    mender_ = HistoryMender([this](const Conversation& conversation) { return render_as_is(conversation); });
    late_system_ = LateSystem(probe, is_harmony_ ? "developer" : "system");
    early_content_ = EarlyContent(probe);
    prints_tools_ = contains(probe({.messages = {say("user", kQuestion)}, .tools = tool_loop().tools}), kTool);
}

void Template::probe_needs() {
    // A workaround is enabled only if the probe fails without it and passes with it.
    const auto probe = [&](bool& need, const Conversation& conversation, const char* expected) {
        if (contains(try_render(conversation), expected)) return;
        need = true;
        need = contains(try_render(conversation), expected);
    };
    probe(needs_.content_parts, {.messages = {say("user", kQuestion)}}, kQuestion);
    probe(needs_.arguments_as_text, tool_loop(), kArgument);
    Conversation broken = tool_loop();
    broken.messages[1].tool_calls[0].arguments = kArgument;
    probe(needs_.arguments_as_object, broken, kArgument);
    probe(needs_.single_calls, tool_loop(true), kSecondArgument);
    probe(needs_.thinking_field, reasoned_tool_loop(), kAnswer);
}

std::string Template::render(const Conversation& conversation) const {
    if (!conversation.continues_reply()) return render_whole(conversation);
    Conversation open = conversation;
    open.add_generation_prompt = false;
    open.messages.back().content += kAnswer;
    const std::string text = render_whole(std::move(open));
    const std::size_t end = text.rfind(kAnswer);
    if (end == std::string::npos) throw InvalidInput("the chat template cannot continue an assistant message");
    return text.substr(0, end);
}

std::string Template::render_whole(Conversation conversation) const {
    if (needs_.single_calls) conversation.messages = separate_calls(std::move(conversation.messages));
    early_content_.hide(conversation);
    const auto as_is = [this](const Conversation& it) { return render_as_is(it); };
    const auto mended = [&](const Conversation& it) { return mender_.render(it, as_is); };
    return early_content_.place(late_system_.render(std::move(conversation), mended));
}

std::string Template::render_as_is(const Conversation& conversation) const {
    Json given = {{"bos_token", settings_.start_text}, {"eos_token", settings_.end_text}};
    if (!settings_.variables.empty()) given.update(parse_json(settings_.variables));
    if (!conversation.variables.empty()) given.update(parse_json(conversation.variables));
    efforts_.adjust(given);
    Json variables = with_defaults(given);
    variables["add_generation_prompt"] = conversation.add_generation_prompt;
    if (!conversation.tools.empty()) variables["tools"] = parse_json(conversation.tools);

    Json& messages = variables["messages"] = Json::array();
    for (const Message& message : conversation.messages) {
        Json& json = messages.emplace_back(object_for(kMessageMembers));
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
            json["tool_calls"].push_back(call_to_json(call, needs_.arguments_as_text, needs_.arguments_as_object));
    }

    std::string text = jinja_.render(variables);
    if (settings_.tokenizer_adds_start && text.starts_with(settings_.start_text))
        text.erase(0, settings_.start_text.size());
    return text;
}

std::string Template::try_render(Conversation conversation) const {
    try {
        return render_whole(std::move(conversation));
    } catch (const InvalidInput&) {
        return "";
    }
}

std::string Template::try_render_next_turn(Conversation conversation) const {
    if (!conversation.continues_reply()) conversation.messages.push_back(say("assistant", kAnswer));
    conversation.messages.push_back(say("user", kFollowUp));
    return try_render(std::move(conversation));
}

bool Template::prints_calls() const { return mender_.keeps_calls() && contains(try_render(tool_loop()), kArgument); }

bool Template::needs_trace_of_reasoning(const std::string& variables) const {
    Conversation conversation{.messages = {say("user", kQuestion)}, .variables = variables};
    const auto up_to_question = [&] {
        const std::string text = try_render(conversation);
        return text.substr(0, text.find(kQuestion));
    };
    const std::string as_asked = up_to_question();
    conversation.messages.push_back(say("assistant", kAnswer));
    conversation.messages.push_back(say("user", kFollowUp));
    if (up_to_question() == as_asked) return false;
    conversation.messages[1].reasoning = kTraceOfReasoning;
    return up_to_question() == as_asked;
}

std::vector<std::string> Template::seams_between_messages() const {
    const std::string text =
        try_render({.messages = {say("user", kQuestion), say("assistant", kAnswer), say("user", kFollowUp)}});
    return {between(text, kQuestion, kAnswer), between(text, kAnswer, kFollowUp)};
}

std::string Template::seam_before_tool_result() const { return between(try_render(tool_loop()), kArgument, kResult); }

}  // namespace reprise::chat
