// OpenAI's chat completions.
#include <set>

#include "api/reply_settings.h"
#include "api/routes.h"

namespace reprise::api {
namespace {

constexpr int kDefaultRivals = 20;

std::string read_content(const Field& content) {
    if (content.json().is_string()) return content.text();
    if (!content.json().is_array()) content.reject("must be a string or an array of parts");
    std::string text;
    for (const Field& part : content.items()) {
        const std::string& type = part.at("type").text();
        if (type != "text") part.reject("has the type '" + type + "'; only text is supported");
        text += (text.empty() ? "" : "\n") + part.at("text").text();
    }
    return text;
}

chat::ToolCall read_call(const Field& call) {
    const Field function = call.at("function");
    chat::ToolCall result{.id = call.text_or_empty("id"), .name = function.at("name").text()};
    if (const auto arguments = function.find("arguments")) {
        result.arguments = arguments->json().is_object() ? to_text(arguments->json()) : arguments->text();
    }
    return result;
}

chat::Message read_message(const Field& field) {
    chat::Message message{.role = field.at("role").text(),
                          .tool_call_id = field.text_or_empty("tool_call_id"),
                          .name = field.text_or_empty("name")};
    if (message.role == "developer") message.role = "system";
    if (const auto content = message.role == "assistant" ? field.find("content") : field.at("content")) {
        message.content = read_content(*content);
    }
    if (const auto reasoning = field.find("reasoning_content")) message.reasoning = reasoning->text();
    if (const auto calls = field.find("tool_calls")) {
        for (const Field& call : calls->items()) message.tool_calls.push_back(read_call(call));
    }
    return message;
}

// In llama-server's key order, so that the prompt is the same.
std::string read_tools(const Field& field) {
    Json tools;
    for (const Field& tool : field.items()) {
        if (tool.at("type").text() != "function") tool.at("type").reject("must be 'function'");
        const Field function = tool.at("function");
        const auto parameters = function.find("parameters");
        tools.push_back({{"type", "function"},
                         {"function",
                          {{"name", function.at("name").text()},
                           {"description", function.text_or_empty("description")},
                           {"parameters", parameters ? parameters->object() : Json::object()}}}});
    }
    return tools.empty() ? "" : to_text(tools);
}

std::string read_variables(const Field& body) {
    Json variables = Json::object();
    if (const std::string effort = body.text_or_empty("reasoning_effort"); effort == "none") {
        variables["enable_thinking"] = false;
    } else if (!effort.empty()) {
        variables["reasoning_effort"] = effort;
    }
    if (const auto given = body.find("chat_template_kwargs")) {
        given->flag("enable_thinking", true);  // A template would take the string "false" as true.
        variables.update(given->object());
    }
    return to_text(variables);
}

chat::Conversation read_conversation(const Field& body) {
    chat::Conversation conversation{.variables = read_variables(body),
                                    .add_generation_prompt = body.flag("add_generation_prompt", true)};
    const Field messages = body.at("messages");
    for (const Field& message : messages.items()) conversation.messages.push_back(read_message(message));
    if (conversation.messages.empty()) messages.reject("must not be empty");
    if (const auto tools = body.find("tools")) conversation.tools = read_tools(*tools);
    return conversation;
}

class ChatDialect : public Dialect {
public:
    ChatDialect(const Field& body, const models::ServedModel& model, const models::ReplySettings& settings)
        : frame_(model.name(), settings.choices),
          vocabulary_(model.vocabulary()),
          sampled_odds_(settings.sampled_odds) {
        if (const auto options = body.find("stream_options")) include_usage_ = options->flag("include_usage", false);
    }

    Json whole(const std::vector<Reply>& replies) const override {
        Json choices;
        for (const Reply& reply : replies) {
            Json message = {{"role", "assistant"}, {"content", reply.text.content}};
            if (!reply.text.reasoning.empty()) message["reasoning_content"] = reply.text.reasoning;
            Json choice = {{"finish_reason", OpenAiFrame::finish_reason(reply.end)},
                           {"index", choices.size()},
                           {"message", message}};
            add_odds(choice, reply.steps);
            choices.push_back(std::move(choice));
        }
        Json json = frame_.wrap("chat.completion", std::move(choices));
        frame_.add_totals(json, replies);
        return json;
    }

    Json progress(int reply, const scheduler::Progress& /*progress*/) const override { return opening(reply); }

    std::vector<Json> step(int reply, const models::Step& step) override {
        return text_chunks(reply, step.text, {&step, 1});
    }

    std::vector<Json> end(int reply, const models::End& end, const std::vector<Reply>& all) override {
        std::vector<Json> chunks = text_chunks(reply, end.text, {});
        chunks.push_back(chunk(reply, Json::object(), OpenAiFrame::finish_reason(end)));
        if (include_usage_ && !all.empty()) {
            frame_.add_totals(chunks.emplace_back(frame_.wrap(kChunk, Json::array())), all);
        } else {
            chunks.back()["timings"] = describe_timings(end.report);
        }
        return chunks;
    }

    bool closes_with_done() const override { return true; }

private:
    static constexpr std::string_view kChunk = "chat.completion.chunk";

    Json chunk(int reply, const Json& delta, const Json& finish_reason = nullptr) const {
        return frame_.wrap(kChunk,
                           Json::array({{{"finish_reason", finish_reason}, {"index", reply}, {"delta", delta}}}));
    }

    Json opening(int reply) const { return chunk(reply, {{"role", "assistant"}, {"content", nullptr}}); }

    std::vector<Json> text_chunks(int reply, const chat::Delta& text, std::span<const models::Step> steps) {
        std::vector<Json> chunks;
        if (opened_.insert(reply).second) chunks.push_back(opening(reply));
        Json delta = Json::object();
        if (!text.reasoning.empty()) delta["reasoning_content"] = text.reasoning;
        if (!text.content.empty()) delta["content"] = text.content;
        Json json = chunk(reply, delta);
        if (add_odds(json["choices"][0], steps) || !text.empty()) chunks.push_back(std::move(json));
        return chunks;
    }

    bool add_odds(Json& choice, std::span<const models::Step> steps) const {
        Json odds = describe_odds(steps, vocabulary_, sampled_odds_);
        if (odds.empty()) return false;
        choice["logprobs"]["content"] = std::move(odds);
        return true;
    }

    OpenAiFrame frame_;
    engine::Vocabulary vocabulary_;
    bool sampled_odds_;
    bool include_usage_ = false;
    std::set<int> opened_;
};

bool splits_reasoning(const Field& body) {
    const auto field = body.find("reasoning_format");
    if (!field) return true;
    if (!std::set<std::string>{"auto", "deepseek", "deepseek-legacy", "none"}.contains(field->text())) {
        field->reject("must be auto, deepseek, deepseek-legacy or none");
    }
    return field->text() != "none";
}

}  // namespace

Exchange chat_completion(const Field& body, models::ServedModel& model) {
    const chat::Conversation conversation = read_conversation(body);
    models::ReplySettings settings = read_reply_settings(body, model);
    settings.split_reasoning = splits_reasoning(body);
    const auto rivals = body.find("top_logprobs");
    if (body.flag("logprobs", false)) {
        settings.odds = rivals ? read_rivals(*rivals, settings, model) : kDefaultRivals;
    } else if (rivals && rivals->integer(0) > 0) {
        rivals->reject("needs 'logprobs' to be true");
    }
    const StreamOptions options(body);
    auto dialect = std::make_unique<ChatDialect>(body, model, settings);
    return {.replies = model.chat(conversation, settings), .dialect = std::move(dialect), .options = options};
}

Json apply_template(const Field& body, const models::ServedModel& model) {
    return {{"prompt", model.chat_template().render(read_conversation(body))}};
}

}  // namespace reprise::api
