// Replies of Anthropic's Messages API.
#include "api/anthropic/messages_request.h"
#include "api/blocks.h"
#include "api/errors.h"
#include "api/summaries.h"
#include "base/text.h"

namespace reprise::api {
namespace {

using Kind = Block::Kind;

Json describe_block(const Block& block) {
    if (block.kind == Kind::reasoning) return {{"type", "thinking"}, {"thinking", block.text}, {"signature", ""}};
    if (block.kind == Kind::text) return {{"type", "text"}, {"text", block.text}};
    return {{"type", "tool_use"}, {"id", block.id}, {"name", block.name}, {"input", block.arguments()}};
}

// Null content stands for a compaction that has failed.
Json describe_summary(std::string_view type, const Json& content) {
    return {{"type", type}, {"content", content}, {"encrypted_content", nullptr}};
}

Json describe_message_usage(int prompt, int reused, int generated) {
    return {{"input_tokens", prompt - reused},
            {"cache_creation_input_tokens", 0},
            {"cache_read_input_tokens", reused},
            {"output_tokens", generated}};
}

const char* stop_reason(const generate::End& end, bool is_summary) {
    if (is_summary && end.stop != generate::Stop::limit) return "compaction";
    if (end.stop == generate::Stop::word) return "stop_sequence";
    if (end.stop == generate::Stop::end_token) return end.called ? "tool_use" : "end_turn";
    return end.report.context_full ? "model_context_window_exceeded" : "max_tokens";
}

class MessagesDialect : public BlockDialect {
public:
    MessagesDialect(const std::string& model, bool is_summary)
        : BlockDialect(is_summary),
          message_{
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
        const Json empty = is_summary() ? describe_summary("compaction", nullptr) : describe_block(block);
        events.push_back({{"type", "content_block_start"}, {"index", block.index}, {"content_block", empty}});
    }

    static Json delta(const Block& block, std::string_view type, std::string_view field, const std::string& text) {
        return {{"type", "content_block_delta"}, {"index", block.index}, {"delta", {{"type", type}, {field, text}}}};
    }

    void grow(const Block& block, const std::string& text, Events& events) override {
        if (is_summary()) return;  // The SDKs take a summary only in one piece.
        if (block.kind == Kind::reasoning) events.push_back(delta(block, "thinking_delta", "thinking", text));
        if (block.kind == Kind::text) events.push_back(delta(block, "text_delta", "text", text));
        if (block.kind == Kind::call) events.push_back(delta(block, "input_json_delta", "partial_json", text));
    }

    void close(const Block& block, bool cut_off, Events& events) override {
        const Json summary = is_summary() && !cut_off ? Json(block.text) : Json();
        if (is_summary()) {
            const Json all = describe_summary("compaction_delta", summary);
            events.push_back({{"type", "content_block_delta"}, {"index", block.index}, {"delta", all}});
        }
        if (block.kind == Kind::reasoning) events.push_back(delta(block, "signature_delta", "signature", ""));
        events.push_back({{"type", "content_block_stop"}, {"index", block.index}});
        message_["content"].push_back(is_summary() ? describe_summary("compaction", summary) : describe_block(block));
    }

    Json finish(const generate::End& end, Events& events) override {
        const Json stop = {{"stop_reason", stop_reason(end, is_summary())},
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
    MessagesRequest request(call);
    generate::ReplySettings settings = request.read_settings(call);
    const auto compaction = call.body.find("compaction");
    if (compaction) {
        request.conversation.messages.push_back(request_for_summary(compaction->text_or_empty("instructions")));
        request.conversation.origin.purpose = chat::Purpose::compaction;
        settings.demands = summary_demands();
    }
    return {.replies = call.model.chat(std::move(request.conversation), settings, call.caller()),
            .dialect = std::make_unique<MessagesDialect>(call.model.name(), compaction.has_value())};
}

Json count_message_tokens(const Call& call) {
    return {{"input_tokens", call.model.chat_prompts().count_tokens(MessagesRequest(call).conversation)}};
}

}  // namespace reprise::api
