#include "api/responses_request.h"

#include "api/chat_fields.h"
#include "api/errors.h"
#include "api/reply_settings.h"

namespace reprise::api {
namespace {

std::string prefix_of(const std::string& space) {
    return space.empty() || space.ends_with("__") ? space : space + "__";
}

std::string flat_name(const Field& tool) { return prefix_of(tool.text_or_empty("namespace")) + tool.at("name").text(); }

// Hosted tools, such as web search, are skipped: nothing here could run them.
void add_tool(const Field& tool, const std::string& space, ToolList& tools, ToolOrigins& origins) {
    const std::string& type = tool.at("type").text();
    if (type != "function" && type != "custom") return;
    const std::string& name = tool.at("name").text();
    origins[prefix_of(space) + name] = {.name = name, .space = space, .is_custom = type == "custom"};
    if (type == "function") {
        tools.add_from(tool, "parameters", prefix_of(space));
        return;
    }
    const auto format = tool.find("format");
    const std::string grammar = format ? format->text_or_empty("definition") : "";
    const Json input = {{"type", "string"},
                        {"description", grammar.empty() ? "Free text." : "Text in this grammar:\n" + grammar}};
    tools.add(prefix_of(space) + name, tool.text_or_empty("description"),
              {{"type", "object"}, {"properties", {{"input", input}}}, {"required", {"input"}}});
}

std::string read_tools(const Field& field, ToolOrigins& origins) {
    ToolList tools;
    for (const Field& tool : field.items()) {
        add_tool(tool, "", tools, origins);
        if (tool.at("type").text() != "namespace") continue;
        for (const Field& inner : tool.at("tools").items()) add_tool(inner, tool.at("name").text(), tools, origins);
    }
    return tools.text();
}

std::string type_of(const Field& item) {
    if (const auto type = item.find("type")) return type->text();
    return item.find("id") && !item.find("role") ? "item_reference" : "message";
}

Json read_input(const Call& call) {
    const auto input = call.body.find("previous_response_id") ? call.body.find("input") : call.body.at("input");
    Json items = Json::array();
    if (!input) return items;
    if (input->json().is_string()) return Json::array({{{"role", "user"}, {"content", input->text()}}});
    for (const Field& item : input->items()) {
        const std::optional<Json> resolved = type_of(item) == "item_reference"
                                                 ? call.responses.item(call.api_key, item.at("id").text())
                                                 : std::optional(item.json());
        if (!resolved) item.at("id").reject("is not that of a stored item");
        items.push_back(resolved.value_or(Json()));
    }
    return items;
}

// A summary is not what the model wrote, and would keep that from being recalled.
std::string read_reasoning(const Field& item) {
    std::string text;
    if (const auto content = item.find("content")) {
        for (const Field& part : content->items()) text += part.at("text").text();
    }
    return text;
}

// The items of one reply become one message.
class History {
public:
    explicit History(std::vector<chat::Message>& messages) : messages_(messages) {}

    void add(const Field& item) {
        const std::string type = type_of(item);
        if (type == "message") {
            add_message(read_role(item), read_text(item.at("content")));
        } else if (type == "reasoning") {
            const std::string text = read_reasoning(item);
            if (!text.empty()) reply().reasoning = reply().reasoning.value_or("") + text;
        } else if (type == "function_call" || type == "custom_tool_call") {
            const std::string arguments =
                type == "function_call" ? item.at("arguments").text() : to_text({{"input", item.at("input").text()}});
            reply().tool_calls.push_back({item.at("call_id").text(), flat_name(item), arguments});
        } else if (type == "function_call_output" || type == "custom_tool_call_output") {
            messages_.push_back(
                {.role = "tool", .content = read_result(item.at("output")), .tool_call_id = item.at("call_id").text()});
        } else if (type != "web_search_call") {
            item.reject("has the type '" + type + "', which is not supported");
        }
        after_message_ = type == "message";
    }

private:
    void add_message(const std::string& role, const std::string& text) {
        if (role == "assistant" && !after_message_) {
            reply().content += text;
        } else {
            messages_.push_back({.role = role, .content = text});
        }
    }

    chat::Message& reply() {
        if (messages_.empty() || messages_.back().role != "assistant") messages_.push_back({.role = "assistant"});
        return messages_.back();
    }

    std::vector<chat::Message>& messages_;
    bool after_message_ = false;
};

}  // namespace

ResponsesRequest::ResponsesRequest(const Call& call) : input(read_input(call)) {
    const Field& body = call.body;
    for (const char* name : {"conversation", "prompt"}) {
        if (const auto field = body.find(name)) field->reject("is not supported");
    }
    if (body.flag("background", false)) body.at("background").reject("is not supported");
    const auto reasoning = body.find("reasoning");
    conversation = begin_conversation(call, effort_variables(reasoning ? reasoning->text_or_empty("effort") : ""));
    conversation.may_continue = false;
    if (const auto tools = body.find("tools")) conversation.tools = read_tools(*tools, origins);
    if (const std::string instructions = body.text_or_empty("instructions"); !instructions.empty()) {
        conversation.messages.push_back({.role = "system", .content = instructions});
    }

    const std::optional<Json> earlier =
        call.responses.history(call.api_key, body.text_or_empty("previous_response_id"));
    if (!earlier) {
        throw Coded("'previous_response_id' is not that of a stored response; send the whole conversation as 'input'",
                    "previous_response_not_found");
    }
    History history(conversation.messages);
    for (const Field& item : Field(*earlier, "previous_response_id").items()) history.add(item);
    for (const Field& item : Field(input, "input").items()) history.add(item);
    if (conversation.messages.empty()) throw InvalidInput("'input' must not be empty");
}

models::ReplySettings read_responses_settings(const Call& call) {
    models::ReplySettings settings = read_chat_settings(call);
    settings.choices = 1;
    read_tool_choice(call.body, flat_name, settings.demands);
    const auto text = call.body.find("text");
    if (const auto format = text ? text->find("format") : std::nullopt) settings.demands.schema = read_format(*format);
    return settings;
}

}  // namespace reprise::api
