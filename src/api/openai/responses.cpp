// Replies of OpenAI's Responses API.
#include <ctime>

#include "api/blocks.h"
#include "api/openai/responses_request.h"
#include "api/reply_json.h"
#include "base/text.h"
#include "chat/schema.h"

namespace reprise::api {
namespace {

using Kind = Block::Kind;

// A response repeats its request's settings.
Json begin_response(const Call& call) {
    Json response = {{"id", "resp_" + random_word(32)},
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
        {"tool_choice", "auto"},       {"tools", Json::array()},          {"top_p", nullptr}};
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

Json describe_part(const Block& block) {
    if (block.kind == Kind::reasoning) return {{"type", "reasoning_text"}, {"text", block.text}};
    return {{"type", "output_text"}, {"text", block.text}, {"annotations", Json::array()}, {"logprobs", Json::array()}};
}

// A model may also write a custom tool's text bare.
std::string custom_input(const Block& call) {
    const Json input = chat::member(call.arguments(), "input");
    return input.is_string() ? input.get<std::string>() : call.text;
}

class ResponsesDialect : public BlockDialect {
public:
    ResponsesDialect(const Call& call, ToolOrigins origins, Json input)
        : store_(call.body.flag("store", call.caches) ? &call.responses : nullptr),
          previous_(call.body.text_or_empty("previous_response_id")),
          origins_(std::move(origins)),
          input_(std::move(input)),
          response_(begin_response(call)) {}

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
        if (type.starts_with("output_text")) json["logprobs"] = Json::array();
        json.update(fields);
        return json;
    }

    ToolOrigin origin_of(const Block& block) const {
        const auto found = origins_.find(block.name);
        return found == origins_.end() ? ToolOrigin{.name = block.name} : found->second;
    }

    Json describe_item(const Block& block, std::string_view status) const {
        Json item = {{"id", item_id_}, {"status", status}};
        const Json content = status == "in_progress" ? Json::array() : Json::array({describe_part(block)});
        if (block.kind == Kind::reasoning)
            item.update(
                {{"type", "reasoning"}, {"summary", Json::array()}, {"content", content}, {"encrypted_content", ""}});
        if (block.kind == Kind::text) item.update({{"type", "message"}, {"role", "assistant"}, {"content", content}});
        if (block.kind != Kind::call) return item;
        const ToolOrigin origin = origin_of(block);
        item["call_id"] = block.id;
        if (origin.kind == ToolOrigin::Kind::search) {
            item.update({{"type", "tool_search_call"}, {"execution", "client"}, {"arguments", block.arguments()}});
            return item;
        }
        item["name"] = origin.name;
        if (!origin.space.empty()) item["namespace"] = origin.space;
        item.update(origin.kind == ToolOrigin::Kind::custom
                        ? Json{{"type", "custom_tool_call"}, {"input", custom_input(block)}}
                        : Json{{"type", "function_call"}, {"arguments", block.text}});
        return item;
    }

    static std::string text_event(const Block& block, std::string_view step) {
        return std::string(block.kind == Kind::text ? "output_text." : "reasoning_text.").append(step);
    }

    void open(const Block& block, Events& events) override {
        static const std::map<Kind, std::string> kPrefixes = {
            {Kind::reasoning, "rs_"}, {Kind::text, "msg_"}, {Kind::call, "fc_"}};
        item_id_ = kPrefixes.at(block.kind) + random_word(24);
        events.push_back(
            event("output_item.added", {{"output_index", block.index}, {"item", describe_item(block, "in_progress")}}));
        if (block.kind != Kind::call)
            events.push_back(about(block, "content_part.added", {{"part", describe_part(block)}}));
    }

    void grow(const Block& block, const std::string& text, Events& events) override {
        if (origin_of(block).kind != ToolOrigin::Kind::function) return;  // Those need the whole arguments.
        const std::string type =
            block.kind == Kind::call ? "function_call_arguments.delta" : text_event(block, "delta");
        events.push_back(about(block, type, {{"delta", text}}));
    }

    void close(const Block& block, bool cut_off, Events& events) override {
        const Json item = describe_item(block, cut_off ? "incomplete" : "completed");
        if (block.kind != Kind::call) {
            events.push_back(about(block, text_event(block, "done"), {{"text", block.text}}));
            events.push_back(about(block, "content_part.done", {{"part", describe_part(block)}}));
        } else if (item.contains("input")) {
            events.push_back(about(block, "custom_tool_call_input.delta", {{"delta", item["input"]}}));
            events.push_back(about(block, "custom_tool_call_input.done", {{"input", item["input"]}}));
        } else if (item.contains("name")) {
            events.push_back(
                about(block, "function_call_arguments.done", {{"name", item["name"]}, {"arguments", block.text}}));
        }
        events.push_back(event("output_item.done", {{"output_index", block.index}, {"item", item}}));
        response_["output"].push_back(item);
    }

    Json finish(const generate::End& end, Events& events) override {
        const bool cut_off = end.stop == generate::Stop::limit;
        const std::string status = cut_off ? "incomplete" : "completed";
        response_.update({{"status", status}, {"usage", describe_usage(end)}});
        if (cut_off) response_["incomplete_details"] = {{"reason", "max_output_tokens"}};
        if (!cut_off) response_["completed_at"] = std::time(nullptr);
        if (store_ != nullptr) store_->put(response_, previous_, std::move(input_));
        events.emplace_back(state(status))["timings"] = describe_timings(end.report);
        return response_;
    }

    ResponseStore* store_;
    std::string previous_;
    ToolOrigins origins_;
    Json input_;
    Json response_;
    std::string item_id_;  // Of the open block.
    int sent_ = 0;
};

}  // namespace

Exchange create_response(const Call& call) {
    ResponsesRequest request(call);
    const generate::ReplySettings settings = read_responses_settings(call);
    auto dialect = std::make_unique<ResponsesDialect>(call, std::move(request.origins), std::move(request.input));
    return {.replies = call.model.chat(std::move(request.conversation), settings), .dialect = std::move(dialect)};
}

Json count_response_tokens(const Call& call) {
    return {{"object", "response.input_tokens"},
            {"input_tokens", call.model.chat_prompts().count_tokens(ResponsesRequest(call).conversation)}};
}

}  // namespace reprise::api
