#include "api/anthropic/messages_request.h"

#include <set>

#include "api/chat_fields.h"
#include "api/reply_settings.h"

namespace reprise::api {
namespace {

// Converts the block types that have a text form, such as documents, to text.
std::optional<std::string> read_other_block(const Field& block, const ToolList& tools) {
    const std::string& type = block.at("type").text();
    if (type == "tool_reference") return tools.describe(block.at("tool_name").text());
    if (type == "tool_addition") return "Another tool: " + tools.describe(block.at("tool").at("name").text());
    if (type == "tool_removal") return "This tool is gone: " + block.at("tool").at("name").text();
    if (type == "search_result") return block.at("title").text() + "\n" + read_text(block.at("content"));
    if (type != "document") return std::nullopt;
    const Field source = block.at("source");
    if (source.at("type").text() == "content") return read_text(source.at("content"));
    return source.at("type").text() == "text" ? std::optional(source.at("data").text()) : std::nullopt;
}

// Joins the text blocks of an assistant message, which a streamed tool call may have split.
chat::Message read_reply(const Field& content) {
    chat::Message reply{.role = "assistant"};
    for (const Field& block : content.items()) {
        const std::string& type = block.at("type").text();
        if (type == "text") {
            reply.content += block.at("text").text();
        } else if (type == "thinking") {
            reply.reasoning = reply.reasoning.value_or("") + block.at("thinking").text();
        } else if (type == "tool_use") {
            reply.tool_calls.push_back(
                {block.at("id").text(), block.at("name").text(), to_text(block.at("input").object())});
        } else if (type != "redacted_thinking" && type != "server_tool_use" && !type.ends_with("_tool_result")) {
            block.reject("has the type '" + type + "', which is not supported");
        }
    }
    return reply;
}

// Each tool result becomes a message of its own, straight after the calls, as templates expect.
void read_blocks(const std::string& role, const Field& content, const PartReader& other,
                 std::vector<chat::Message>& messages) {
    std::optional<std::string> text;
    for (const Field& block : content.items()) {
        if (block.at("type").text() != "tool_result") {
            append_part(text ? *text : text.emplace(), read_part(block, other));
            continue;
        }
        const auto result = block.find("content");
        messages.push_back({.role = "tool",
                            .content = result ? read_result(*result, other) : "",
                            .tool_call_id = block.at("tool_use_id").text()});
    }
    if (text || content.json().empty()) messages.push_back({.role = role, .content = text.value_or("")});
}

void append_turn(const Field& message, const PartReader& other, std::vector<chat::Message>& messages) {
    const std::string role = read_role(message);
    if (role != "user" && role != "assistant" && role != "system") {
        message.at("role").reject("must be user, assistant or system");
    }
    const Field content = message.at("content");
    if (!content.json().is_array()) {
        messages.push_back({.role = role, .content = read_text(content)});
    } else if (role == "assistant") {
        messages.push_back(read_reply(content));
    } else {
        read_blocks(role, content, other, messages);
    }
}

// Returns the callable tools. Other types run on Anthropic's servers, or have schemas that only its models know.
ToolList read_callable_tools(const Field& field, chat::Conversation& conversation) {
    const std::vector<Field> tools = field.items();
    const bool needs_hosted_search = std::ranges::any_of(
        tools, [](const Field& tool) { return tool.text_or_empty("type").starts_with("tool_search"); });
    ToolList listed;
    ToolList all;
    for (const Field& tool : tools) {
        const std::string type = tool.text_or_empty("type");
        if (type == "function") tool.reject("is in OpenAI's form; it needs 'name' and 'input_schema'");
        if (!type.empty() && type != "custom") continue;
        all.add_from(tool, "input_schema");
        // A deferred tool is described where a result refers to it, so loading one leaves the history as it was.
        if (needs_hosted_search || !tool.flag("defer_loading", false)) listed.add_from(tool, "input_schema");
    }
    conversation.tools = listed.text();
    conversation.all_tools = all.text();
    return all;
}

void read_choice(const Field& choice, grammar::Demands& demands) {
    const Field type = choice.at("type");
    if (type.text() == "tool") demands.chosen_tools = {choice.at("name").text()};
    if (type.text() == "tool" || type.text() == "any") {
        demands.tool_choice = grammar::ToolChoice::required;
    } else if (type.text() == "none") {
        demands.tool_choice = grammar::ToolChoice::none;
    } else if (type.text() != "auto") {
        type.reject("must be auto, any, tool or none");
    }
    demands.parallel_calls = !choice.flag("disable_parallel_tool_use", false);
}

}  // namespace

chat::Conversation read_messages_conversation(const Call& call) {
    const Field& body = call.body;
    const auto output = body.find("output_config");
    Json variables = effort_variables(output ? output->text_or_empty("effort") : "");
    if (const auto thinking = body.find("thinking")) {
        // Otherwise it is on, unless the server was told not to think.
        const Field type = thinking->at("type");
        if (!std::set<std::string>{"enabled", "disabled", "adaptive", "between_tools"}.contains(type.text())) {
            type.reject("must be enabled, disabled, adaptive or between_tools");
        }
        if (type.text() == "disabled") variables["enable_thinking"] = false;
    }
    chat::Conversation conversation = begin_conversation(call, std::move(variables));
    const auto system = body.find("system");
    if (std::string text = system ? read_text(*system) : ""; !text.empty()) {
        conversation.messages.push_back({.role = "system", .content = std::move(text)});
    }
    const auto listed = body.find("tools");
    const ToolList tools = listed ? read_callable_tools(*listed, conversation) : ToolList();
    const Field messages = body.at("messages");
    ImageReader images(call);
    const PartReader other = [&](const Field& block) {
        const std::optional<std::string> mark = images(block);
        return mark ? mark : read_other_block(block, tools);
    };
    for (int index = 0; const Field& message : messages.items()) {
        const std::size_t before = conversation.messages.size();
        append_turn(message, other, conversation.messages);
        conversation.mark_source(before, index++);
    }
    conversation.images = images.images();
    if (messages.json().empty()) messages.reject("must not be empty");
    return conversation;
}

generate::ReplySettings read_messages_settings(const Call& call) {
    const Field& body = call.body;
    generate::ReplySettings settings = read_chat_settings(call);
    settings.choices = 1;
    settings.repeats_beginning = false;
    if (const auto stops = body.find("stop_sequences")) settings.stops = read_stops(*stops);
    if (const auto choice = body.find("tool_choice")) read_choice(*choice, settings.demands);
    const auto thinking = body.find("thinking");
    if (const auto budget = thinking ? thinking->find("budget_tokens") : std::nullopt) {
        settings.reasoning.budget = budget->integer(0);
    }
    return settings;
}

}  // namespace reprise::api
