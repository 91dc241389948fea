// Replies of OpenAI's Responses API.
#include <ctime>

#include "api/blocks.h"
#include "api/openai/custom_tools.h"
#include "api/openai/responses_client_tools.h"
#include "api/openai/responses_history.h"
#include "api/openai/responses_logprobs.h"
#include "api/openai/responses_request.h"
#include "api/reply_json.h"
#include "base/text.h"

namespace reprise::api {
namespace {

using Kind = Block::Kind;

// A response repeats its request's settings.
Json begin_response(const Call& call) {
    Json response = {{"id", response_id_prefix(call.model.name()) + random_word(32)},
                     {"object", "response"},
                     {"created_at", std::time(nullptr)},
                     {"status", "in_progress"},
                     {"model", call.model.name()},
                     {"output", Json::array()},
                     {"error", nullptr},
                     {"incomplete_details", nullptr},
                     {"usage", nullptr}};
    const Json usual = {
        {"instructions", nullptr},     {"max_output_tokens", nullptr},    {"metadata", Json::object()},
        {"parallel_tool_calls", true}, {"previous_response_id", nullptr}, {"reasoning", nullptr},
        {"store", call.caches},        {"temperature", nullptr},          {"text", {{"format", {{"type", "text"}}}}},
        {"tool_choice", "auto"},       {"tools", Json::array()},          {"top_p", nullptr},
        {"top_logprobs", 0},           {"truncation", "disabled"}};
    for (const auto& [name, value] : usual.items()) {
        const auto given = call.body.find(name);
        response[name] = given ? given->json() : value;
    }
    return response;
}

Json describe_usage(const generate::End& end) {
    const scheduler::Report& report = end.report;
    return {{"input_tokens", report.prompt},
            {"input_tokens_details", {{"cached_tokens", report.reused}, {"cache_write_tokens", 0}}},
            {"output_tokens", report.generated},
            {"output_tokens_details", {{"reasoning_tokens", end.reasoning_tokens}}},
            {"total_tokens", report.prompt + report.generated}};
}

// The fields in which the item for a call differs from other items.
Json describe_call_fields(const Block& call, const ToolOrigin& origin) {
    if (origin.kind == ToolOrigin::Kind::search)
        return {{"type", "tool_search_call"}, {"execution", "client"}, {"arguments", call.arguments()}};
    if (origin.kind == ToolOrigin::Kind::client) {
        Json fields = client_call_fields(origin.name, call.arguments());
        fields["type"] = origin.name + "_call";
        return fields;
    }
    Json fields = {{"name", origin.name}};
    if (!origin.space.empty()) fields["namespace"] = origin.space;
    fields.update(origin.kind == ToolOrigin::Kind::custom
                      ? Json{{"type", "custom_tool_call"}, {"input", custom_input(call.text)}}
                      : Json{{"type", "function_call"}, {"arguments", call.text}});
    return fields;
}

class ResponsesDialect : public BlockDialect {
public:
    ResponsesDialect(const Call& call, ResponsesRequest& request)
        : BlockDialect(request.asks_for_summary),
          store_(call.body.flag("store", call.caches) ? &call.responses : nullptr),
          previous_(call.body.text_or_empty("previous_response_id")),
          origins_(request.origins()),
          input_(std::move(request.input)),
          response_(begin_response(call)),
          logprobs_(call.model.vocabulary()),
          is_streamed_(call.body.flag("stream", false)),
          is_prewarming_(request.is_prewarming) {}

    Json whole(const std::vector<Reply>& replies) override {
        for (const generate::SampledToken& step : replies.front().steps) logprobs_.add(step);
        logprobs_.release(replies.front().end.text);
        return BlockDialect::whole(replies);
    }

    Events step(int reply, const generate::SampledToken& step) override {
        logprobs_.add(step);
        return BlockDialect::step(reply, step);
    }

    Events end(int reply, const generate::End& end, const std::vector<Reply>& all) override {
        logprobs_.release(end.text);
        return BlockDialect::end(reply, end, all);
    }

    Events begin() override { return {state("created"), state("in_progress")}; }
    // Codex ignores SSE comments for its idle timeout, so the heartbeat is a real event.
    Json heartbeat(int /*reply*/) override { return state("in_progress"); }

    Json failure(std::string_view message) override {
        response_.update({{"status", "failed"}, {"error", {{"code", "server_error"}, {"message", message}}}});
        return state("failed");
    }

private:
    Json event(const std::string& type, const Json& fields) {
        Json json = {{"type", "response." + type}, {"sequence_number", sent_++}};
        json.update(fields);
        return json;
    }

    Json state(const std::string& type) { return event(type, {{"response", response_}}); }

    Json about(const Block& block, const std::string& type, const Json& fields) {
        Json json = event(type, {{"item_id", item_id_}, {"output_index", block.index}});
        if (block.kind != Kind::call) json["content_index"] = 0;
        json.update(fields);
        return json;
    }

    Json item_event(const std::string& step, const Block& block, const Json& item) {
        return event("output_item." + step, {{"output_index", block.index}, {"item", item}});
    }

    ToolOrigin origin_of(const Block& block) const {
        const auto found = origins_.find(block.name);
        return found == origins_.end() ? ToolOrigin{.name = block.name} : found->second;
    }

    Json describe_part(const Block& block) const {
        if (block.kind == Kind::reasoning) return {{"type", "reasoning_text"}, {"text", block.text}};
        return {{"type", "output_text"},
                {"text", block.text},
                {"annotations", Json::array()},
                {"logprobs", text_logprobs_}};
    }

    Json describe_item(const Block& block, std::string_view status) const {
        if (is_summary())
            return {{"id", item_id_}, {"type", "compaction"}, {"encrypted_content", pack_summary(block.text)}};
        Json item = {{"id", item_id_}, {"status", status}};
        const Json content = status == "in_progress" ? Json::array() : Json::array({describe_part(block)});
        if (block.kind == Kind::reasoning)
            item.update(
                {{"type", "reasoning"}, {"summary", Json::array()}, {"content", content}, {"encrypted_content", ""}});
        if (block.kind == Kind::text) item.update({{"type", "message"}, {"role", "assistant"}, {"content", content}});
        if (block.kind != Kind::call) return item;
        item["call_id"] = block.id;
        item.update(describe_call_fields(block, origin_of(block)));
        // The SDKs know no incomplete patch.
        if (item["type"] == "apply_patch_call" && status == "incomplete") item["status"] = "in_progress";
        return item;
    }

    static std::string text_event(const Block& block, std::string_view step) {
        return std::string(block.kind == Kind::text ? "output_text." : "reasoning_text.").append(step);
    }

    void open(const Block& block, Events& events) override {
        static const std::map<Kind, std::string> kPrefixes = {
            {Kind::reasoning, "rs_"}, {Kind::text, "msg_"}, {Kind::call, "fc_"}};
        item_id_ = (is_summary() ? "cmp_" : kPrefixes.at(block.kind)) + random_word(24);
        text_logprobs_ = Json::array();
        if (is_summary()) return;  // It is sent once it is known to be whole.
        events.push_back(item_event("added", block, describe_item(block, "in_progress")));
        if (block.kind != Kind::call)
            events.push_back(about(block, "content_part.added", {{"part", describe_part(block)}}));
    }

    void grow(const Block& block, const std::string& text, Events& events) override {
        // A summary, and a call of any other kind, can be described only once it is whole.
        if (is_summary() || origin_of(block).kind != ToolOrigin::Kind::function) return;
        const std::string type =
            block.kind == Kind::call ? "function_call_arguments.delta" : text_event(block, "delta");
        events.push_back(about(block, type, {{"delta", text}}));
        if (block.kind != Kind::text) return;
        const Json& added = events.back()["logprobs"] = logprobs_.take();
        text_logprobs_.insert(text_logprobs_.end(), added.begin(), added.end());
    }

    void close(const Block& block, bool cut_off, Events& events) override {
        if (is_summary() && cut_off) return;  // The client would put half a summary in the place of its history.
        const Json item = describe_item(block, cut_off ? "incomplete" : "completed");
        if (is_summary()) {
            events.push_back(item_event("added", block, item));
        } else if (block.kind != Kind::call) {
            events.push_back(about(block, text_event(block, "done"), {{"text", block.text}}));
            if (block.kind == Kind::text) events.back()["logprobs"] = text_logprobs_;
            events.push_back(about(block, "content_part.done", {{"part", describe_part(block)}}));
        } else if (item.contains("input")) {
            events.push_back(about(block, "custom_tool_call_input.delta", {{"delta", item["input"]}}));
            events.push_back(about(block, "custom_tool_call_input.done", {{"input", item["input"]}}));
        } else if (item.contains("name")) {
            events.push_back(
                about(block, "function_call_arguments.done", {{"name", item["name"]}, {"arguments", block.text}}));
        }
        events.push_back(item_event("done", block, item));
        response_["output"].push_back(item);
    }

    Json describe_outcome(const generate::End& end) const {
        if (end.stop != generate::Stop::limit || is_prewarming_)
            return {{"status", "completed"}, {"completed_at", std::time(nullptr)}};
        // Codex compacts after this error, whereas it repeats a request whose response is incomplete.
        if (end.report.context_full && is_streamed_) {
            const char* message = "the reply exceeds the available context size; shorten the input";
            return {{"status", "failed"}, {"error", {{"code", "context_length_exceeded"}, {"message", message}}}};
        }
        return {{"status", "incomplete"}, {"incomplete_details", {{"reason", "max_output_tokens"}}}};
    }

    Json finish(const generate::End& end, Events& events) override {
        response_.update(describe_outcome(end));
        response_["usage"] = describe_usage(end);
        if (store_ != nullptr) store_->put(response_, previous_, std::move(input_));
        events.emplace_back(state(response_["status"]))["timings"] = describe_timings(end.report);
        return response_;
    }

    ResponseStore* store_;
    std::string previous_;
    ToolOrigins origins_;
    Json input_;
    Json response_;
    TextLogprobs logprobs_;
    bool is_streamed_;
    bool is_prewarming_;
    // These belong to the open block.
    std::string item_id_;
    Json text_logprobs_;
    int sent_ = 0;
};

}  // namespace

Exchange create_response(const Call& call) {
    ResponsesRequest request(call);
    const generate::ReplySettings settings = request.read_settings(call);
    auto dialect = std::make_unique<ResponsesDialect>(call, request);
    return {.replies = call.model.chat(std::move(request.conversation), settings, call.caller()),
            .dialect = std::move(dialect)};
}

Json count_response_tokens(const Call& call) {
    return {{"object", "response.input_tokens"},
            {"input_tokens", call.model.chat_prompts().count_tokens(ResponsesRequest(call).conversation)}};
}

}  // namespace reprise::api
