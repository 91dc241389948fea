// Replies of Anthropic's Messages API.
#include "api/anthropic/messages_request.h"
#include "api/blocks.h"
#include "api/errors.h"
#include "base/text.h"

namespace reprise::api {
namespace {

using Kind = Block::Kind;

Json describe_block(const Block& block) {
    if (block.kind == Kind::reasoning) return {{"type", "thinking"}, {"thinking", block.text}, {"signature", ""}};
    if (block.kind == Kind::text) return {{"type", "text"}, {"text", block.text}};
    return {{"type", "tool_use"}, {"id", block.id}, {"name", block.name}, {"input", block.arguments()}};
}

Json describe_message_usage(int prompt, int reused, int generated) {
    return {{"input_tokens", prompt - reused},
            {"cache_creation_input_tokens", 0},
            {"cache_read_input_tokens", reused},
            {"output_tokens", generated}};
}

const char* stop_reason(const generate::End& end) {
    if (end.stop == generate::Stop::word) return "stop_sequence";
    if (end.stop == generate::Stop::end_token) return end.called ? "tool_use" : "end_turn";
    return end.report.context_full ? "model_context_window_exceeded" : "max_tokens";
}

class MessagesDialect : public BlockDialect {
public:
    explicit MessagesDialect(const std::string& model)
        : message_{
              {"id", "msg_" + random_word(24)}, {"type", "message"},      {"role", "assistant"},     {"model", model},
              {"content", Json::array()},       {"stop_reason", nullptr}, {"stop_sequence", nullptr}} {}

    // The stream's first event waits for admission, when the number of cached prompt tokens is known.
    Events admit(const scheduler::Progress& progress) override {
        if (message_.contains("usage")) return {};
        message_["usage"] = describe_message_usage(progress.total, progress.reused, 0);
        return only({{"type", "message_start"}, {"message", message_}});
    }

    Json heartbeat(int /*reply*/) override { return {{"type", "ping"}}; }
    Json failure(std::string_view message) override { return describe_error(ErrorForm::messages, 500, message); }

private:
    void open(const Block& block, Events& events) override {
        events.push_back(
            {{"type", "content_block_start"}, {"index", block.index}, {"content_block", describe_block(block)}});
    }

    static Json delta(const Block& block, std::string_view type, std::string_view field, const std::string& text) {
        return {{"type", "content_block_delta"}, {"index", block.index}, {"delta", {{"type", type}, {field, text}}}};
    }

    void grow(const Block& block, const std::string& text, Events& events) override {
        if (block.kind == Kind::reasoning) events.push_back(delta(block, "thinking_delta", "thinking", text));
        if (block.kind == Kind::text) events.push_back(delta(block, "text_delta", "text", text));
        if (block.kind == Kind::call) events.push_back(delta(block, "input_json_delta", "partial_json", text));
    }

    void close(const Block& block, bool /*cut_off*/, Events& events) override {
        if (block.kind == Kind::reasoning) events.push_back(delta(block, "signature_delta", "signature", ""));
        events.push_back({{"type", "content_block_stop"}, {"index", block.index}});
        message_["content"].push_back(describe_block(block));
    }

    Json finish(const generate::End& end, Events& events) override {
        const Json stop = {{"stop_reason", stop_reason(end)},
                           {"stop_sequence", end.stop == generate::Stop::word ? Json(end.word) : Json()}};
        const Json usage = describe_message_usage(end.report.prompt, end.report.reused, end.report.generated);
        events.push_back({{"type", "message_delta"}, {"delta", stop}, {"usage", usage}});
        events.push_back({{"type", "message_stop"}});
        message_.update(stop);
        message_["usage"] = usage;
        return message_;
    }

    Json message_;
};

}  // namespace

Exchange create_message(const Call& call) {
    chat::Conversation conversation = read_messages_conversation(call);
    const generate::ReplySettings settings = read_messages_settings(call);
    return {.replies = call.model.chat(std::move(conversation), settings),
            .dialect = std::make_unique<MessagesDialect>(call.model.name())};
}

Json count_message_tokens(const Call& call) {
    return {{"input_tokens", call.model.chat_prompts().count_tokens(read_messages_conversation(call))}};
}

}  // namespace reprise::api
