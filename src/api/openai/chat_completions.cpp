#include <set>

#include "api/chat_fields.h"
#include "api/reply_json.h"
#include "api/reply_settings.h"

namespace reprise::api {
namespace {

constexpr int kDefaultTopLogprobs = 20;

chat::ToolCall read_call(const Field& call) {
    const Field function = call.at("function");
    chat::ToolCall result{.id = call.text_or_empty("id"), .name = function.at("name").text()};
    if (const auto arguments = function.find("arguments")) {
        result.arguments = arguments->json().is_object() ? to_text(arguments->json()) : arguments->text();
    }
    return result;
}

chat::Message read_message(const Field& field, const PartReader& images) {
    chat::Message message{.role = read_role(field),
                          .tool_call_id = field.text_or_empty("tool_call_id"),
                          .name = field.text_or_empty("name")};
    if (const auto content = message.role == "assistant" ? field.find("content") : field.at("content")) {
        message.content = message.role == "tool" ? read_result(*content, images) : read_text(*content, images);
    }
    if (const auto reasoning = field.find("reasoning"); reasoning && reasoning->json().is_string()) {
        message.reasoning = reasoning->text();
    }
    if (const auto reasoning = field.find("reasoning_content")) message.reasoning = reasoning->text();
    if (const auto calls = field.find("tool_calls")) {
        for (const Field& call : calls->items()) message.tool_calls.push_back(read_call(call));
    }
    return message;
}

std::string read_tools(const Field& field) {
    ToolList tools;
    for (const Field& tool : field.items()) {
        if (tool.at("type").text() != "function") tool.at("type").reject("must be 'function'");
        tools.add_from(tool.at("function"), "parameters");
    }
    return tools.text();
}

chat::Conversation read_conversation(const Call& call) {
    const Field& body = call.body;
    chat::Conversation conversation =
        begin_conversation(call, effort_variables(body.text_or_empty("reasoning_effort")));
    conversation.add_generation_prompt = body.flag("add_generation_prompt", true);
    const Field messages = body.at("messages");
    ImageReader images(call);
    for (const Field& message : messages.items()) {
        const int index = count(conversation.messages);
        conversation.messages.emplace_back(read_message(message, std::ref(images))).source = index;
    }
    conversation.images = images.images();
    if (conversation.messages.empty()) messages.reject("must not be empty");
    if (const auto tools = body.find("tools")) conversation.tools = read_tools(*tools);
    return conversation;
}

Json describe_call(const chat::CallPiece& piece) {
    if (!piece.begins()) return {{"function", {{"arguments", piece.arguments}}}};
    return {
        {"id", piece.id}, {"type", "function"}, {"function", {{"name", piece.name}, {"arguments", piece.arguments}}}};
}

class ChatDialect : public Dialect {
public:
    ChatDialect(const Field& body, const serving::ServedModel& model, const generate::ReplySettings& settings)
        : frame_(model, settings) {
        if (const auto options = body.find("stream_options")) include_usage_ = options->flag("include_usage", false);
    }

    Json whole(const std::vector<Reply>& replies) override {
        Json choices;
        for (const Reply& reply : replies) {
            Json message = {{"role", "assistant"}, {"content", reply.text.content}};
            if (!reply.text.reasoning.empty()) message["reasoning_content"] = reply.text.reasoning;
            for (const chat::CallPiece& call : reply.text.calls) message["tool_calls"].push_back(describe_call(call));
            Json choice = {{"finish_reason", OpenAiFrame::finish_reason(reply.end)},
                           {"index", choices.size()},
                           {"message", message}};
            add_logprobs(choice, reply.steps);
            choices.push_back(std::move(choice));
        }
        return frame_.whole("chat.completion", std::move(choices), replies);
    }

    Json progress(int reply, const scheduler::Progress& /*progress*/) override { return opening(reply); }
    Json heartbeat(int reply) override {
        return opened_.insert(reply).second ? opening(reply) : chunk(reply, Json::object());
    }

    Events step(int reply, const generate::SampledToken& step) override {
        return text_chunks(reply, step.text, {&step, 1});
    }

    Events end(int reply, const generate::End& end, const std::vector<Reply>& all) override {
        Events chunks = text_chunks(reply, end.text, {});
        chunks.push_back(chunk(reply, Json::object(), OpenAiFrame::finish_reason(end)));
        if (include_usage_ && !all.empty()) {
            frame_.add_totals(chunks.emplace_back(frame_.wrap(kChunk, Json::array())), all);
        } else {
            chunks.back()["timings"] = describe_timings(end.report);
        }
        return chunks;
    }

    Framing framing() const override { return Framing::with_done; }

private:
    static constexpr std::string_view kChunk = "chat.completion.chunk";

    Json chunk(int reply, const Json& delta, const Json& finish_reason = nullptr) const {
        return frame_.wrap(kChunk,
                           Json::array({{{"finish_reason", finish_reason}, {"index", reply}, {"delta", delta}}}));
    }

    Json opening(int reply) const { return chunk(reply, {{"role", "assistant"}, {"content", nullptr}}); }

    Events text_chunks(int reply, const chat::Delta& text, std::span<const generate::SampledToken> steps) {
        Events chunks;
        if (opened_.insert(reply).second) chunks.push_back(opening(reply));
        Json delta = Json::object();
        if (!text.reasoning.empty()) delta["reasoning_content"] = text.reasoning;
        if (!text.content.empty()) delta["content"] = text.content;
        for (const chat::CallPiece& piece : text.calls) {
            delta["tool_calls"].emplace_back(describe_call(piece))["index"] = piece.index;
        }
        Json json = chunk(reply, delta);
        if (add_logprobs(json["choices"][0], steps) || !text.empty()) chunks.push_back(std::move(json));
        return chunks;
    }

    bool add_logprobs(Json& choice, std::span<const generate::SampledToken> steps) const {
        Json logprobs = frame_.logprobs(steps);
        if (logprobs.is_null()) return false;
        choice["logprobs"] = std::move(logprobs);
        return true;
    }

    OpenAiFrame frame_;
    bool include_usage_ = false;
    std::set<int> opened_;
};

}  // namespace

Exchange chat_completion(const Call& call) {
    const Field& body = call.body;
    serving::ServedModel& model = call.model;
    chat::Conversation conversation = read_conversation(call);
    generate::ReplySettings settings = read_chat_settings(call);
    read_tool_choice(body, [](const Field& tool) { return tool.at("function").at("name").text(); }, settings.demands);
    const auto top_n = body.find("top_logprobs");
    if (body.flag("logprobs", false)) {
        settings.logprobs = top_n ? read_top_logprobs(*top_n, settings, model) : kDefaultTopLogprobs;
    } else if (top_n && top_n->integer(0) > 0) {
        top_n->reject("needs 'logprobs' to be true");
    }
    auto dialect = std::make_unique<ChatDialect>(body, model, settings);
    return {.replies = model.chat(std::move(conversation), settings), .dialect = std::move(dialect)};
}

Json apply_template(const Call& call) { return {{"prompt", call.model.prompt_text(read_conversation(call))}}; }

}  // namespace reprise::api
