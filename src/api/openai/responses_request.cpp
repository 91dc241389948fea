#include "api/openai/responses_request.h"

#include "api/errors.h"
#include "api/reply_settings.h"

namespace reprise::api {
namespace {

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
        const std::optional<Json> resolved =
            type_of(item) == "item_reference" ? call.responses.item(item.at("id").text()) : std::optional(item.json());
        if (!resolved) item.at("id").reject("is not that of a stored item");
        items.push_back(resolved.value_or(Json()));
    }
    return items;
}

// Summaries are ignored: they are not what the model wrote, and would keep its reasoning from being recalled.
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
    History(std::vector<chat::Message>& messages, ResponsesTools& tools, PartReader images)
        : messages_(messages), tools_(tools), images_(std::move(images)) {}

    void add(const Field& item) {
        const std::string type = type_of(item);
        if (type == "message") {
            add_message(read_role(item), read_text(item.at("content"), images_));
        } else if (type == "reasoning") {
            const std::string text = read_reasoning(item);
            if (!text.empty()) reply().reasoning = reply().reasoning.value_or("") + text;
        } else if (type == "function_call") {
            add_call(item, flat_name(item), item.at("arguments").text());
        } else if (type == "custom_tool_call") {
            add_call(item, flat_name(item), to_text({{"input", item.at("input").text()}}));
        } else if (type == "tool_search_call") {
            add_call(item, kToolSearch, to_text(item.at("arguments").json()));
        } else if (type == "function_call_output" || type == "custom_tool_call_output") {
            add_result(item, read_result(item.at("output"), images_));
        } else if (type == "tool_search_output") {
            add_result(item, tools_.add_late(item.at("tools")));
        } else if (type == "additional_tools") {
            add_tools(item.at("tools"));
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

    void add_call(const Field& item, const std::string& name, const std::string& arguments) {
        reply().tool_calls.push_back({item.text_or_empty("call_id"), name, arguments});
    }

    void add_result(const Field& item, const std::string& text) {
        messages_.push_back({.role = "tool", .content = text, .tool_call_id = item.text_or_empty("call_id")});
    }

    // Codex sends all its tools this way, first.
    void add_tools(const Field& tools) {
        if (std::ranges::all_of(messages_, [](const chat::Message& message) { return message.role == "system"; })) {
            tools_.add_listed(tools);
        } else {
            messages_.push_back({.role = "system", .content = "More tools: " + tools_.add_late(tools)});
        }
    }

    chat::Message& reply() {
        if (messages_.empty() || messages_.back().role != "assistant") messages_.push_back({.role = "assistant"});
        return messages_.back();
    }

    std::vector<chat::Message>& messages_;
    ResponsesTools& tools_;
    PartReader images_;
    bool after_message_ = false;
};

}  // namespace

ResponsesRequest::ResponsesRequest(const Call& call) : input(read_input(call)) {
    const Field& body = call.body;
    for (const char* name : {"conversation", "prompt"}) {
        if (const auto field = body.find(name)) field->reject("is not supported");
    }
    if (const auto metadata = body.find("metadata")) metadata->object();
    if (body.flag("background", false)) body.at("background").reject("is not supported");
    const auto reasoning = body.find("reasoning");
    conversation = begin_conversation(call, effort_variables(reasoning ? reasoning->text_or_empty("effort") : ""));
    conversation.may_continue = false;
    ResponsesTools tools;
    if (const auto listed = body.find("tools")) tools.add_listed(*listed);
    if (const std::string instructions = body.text_or_empty("instructions"); !instructions.empty()) {
        conversation.messages.push_back({.role = "system", .content = instructions});
    }

    const std::optional<Json> earlier = call.responses.history(body.text_or_empty("previous_response_id"));
    if (!earlier) {
        throw Coded("'previous_response_id' is not that of a stored response; send the whole conversation as 'input'",
                    "previous_response_not_found");
    }
    ImageReader images(call);
    History history(conversation.messages, tools, std::ref(images));
    for (const Field& item : Field(*earlier, "previous_response_id").items()) history.add(item);
    for (int index = 0; const Field& item : Field(input, "input").items()) {
        const std::size_t before = conversation.messages.size();
        history.add(item);
        conversation.mark_source(before, index++);
    }
    if (conversation.messages.empty()) throw InvalidInput("'input' must not be empty");
    conversation.images = images.images();
    conversation.tools = tools.listed().text();
    conversation.all_tools = tools.all().text();
    origins = tools.origins();
}

generate::ReplySettings read_responses_settings(const Call& call) {
    generate::ReplySettings settings = read_chat_settings(call);
    settings.choices = 1;
    read_tool_choice(call.body, flat_name, settings.demands);
    return settings;
}

}  // namespace reprise::api
