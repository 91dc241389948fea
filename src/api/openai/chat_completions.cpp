// Replies of OpenAI's chat completions.
#include <set>

#include "api/openai/chat_request.h"
#include "api/openai/custom_tools.h"
#include "api/reply_json.h"

namespace reprise::api {
namespace {

class ChatDialect : public Dialect {
public:
    ChatDialect(const Field& body, const serving::ServedModel& model, const generate::ReplySettings& settings,
                CallForms forms)
        : frame_(model, settings), forms_(std::move(forms)) {
        if (const auto options = body.find("stream_options")) include_usage_ = options->flag("include_usage", false);
    }

    Json whole(const std::vector<Reply>& replies) override {
        Json choices;
        for (const Reply& reply : replies) {
            Json message = {{"role", "assistant"}, {"content", reply.text.content}};
            if (!reply.text.reasoning.empty()) message["reasoning_content"] = reply.text.reasoning;
            add_calls(message, reply.text, false);
            Json choice = {
                {"finish_reason", finish_reason(reply.end)}, {"index", choices.size()}, {"message", message}};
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
        chunks.push_back(chunk(reply, Json::object(), finish_reason(end)));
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

    std::string finish_reason(const generate::End& end) const {
        const std::string reason = OpenAiFrame::finish_reason(end);
        return forms_.is_legacy && reason == "tool_calls" ? "function_call" : reason;
    }

    static Json describe_function(const chat::CallPiece& piece) {
        if (!piece.begins()) return {{"arguments", piece.arguments}};
        return {{"name", piece.name}, {"arguments", piece.arguments}};
    }

    Json describe_call(const chat::CallPiece& piece) const {
        if (!piece.begins()) return {{"function", describe_function(piece)}};
        if (!forms_.custom_tools.contains(piece.name))
            return {{"id", piece.id}, {"type", "function"}, {"function", describe_function(piece)}};
        const Json custom = {{"name", piece.name}, {"input", custom_input(piece.arguments)}};
        return {{"id", piece.id}, {"type", "custom"}, {"custom", custom}};
    }

    void add_calls(Json& message, const chat::Delta& text, bool is_chunk) const {
        for (const chat::CallPiece& piece : text.calls) {
            if (forms_.is_legacy) {
                message["function_call"] = describe_function(piece);
                continue;
            }
            Json& call = message["tool_calls"].emplace_back(describe_call(piece));
            if (is_chunk) call["index"] = piece.index;
        }
    }

    Json chunk(int reply, const Json& delta, const Json& reason = nullptr) const {
        return frame_.wrap(kChunk, Json::array({{{"finish_reason", reason}, {"index", reply}, {"delta", delta}}}));
    }

    Json opening(int reply) const { return chunk(reply, {{"role", "assistant"}, {"content", nullptr}}); }

    Events text_chunks(int reply, const chat::Delta& text, std::span<const generate::SampledToken> steps) {
        Events chunks;
        if (opened_.insert(reply).second) chunks.push_back(opening(reply));
        Json delta = Json::object();
        if (!text.reasoning.empty()) delta["reasoning_content"] = text.reasoning;
        if (!text.content.empty()) delta["content"] = text.content;
        add_calls(delta, text, true);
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
    CallForms forms_;
    bool include_usage_ = false;
    std::set<int> opened_;
};

}  // namespace

Exchange chat_completion(const Call& call) {
    ChatCompletionRequest request(call);
    const generate::ReplySettings settings = request.read_settings(call);
    auto dialect = std::make_unique<ChatDialect>(call.body, call.model, settings, std::move(request.forms));
    return {.replies = call.model.chat(std::move(request.conversation), settings, call.caller()),
            .dialect = std::move(dialect)};
}

// llama-server names the object as the Responses API does.
Json count_chat_tokens(const Call& call) {
    return {{"input_tokens", call.model.chat_prompts().count_tokens(ChatCompletionRequest(call).conversation)},
            {"object", "response.input_tokens"}};
}

Json apply_template(const Call& call) {
    return {{"prompt", call.model.prompt_text(ChatCompletionRequest(call).conversation)}};
}

}  // namespace reprise::api
