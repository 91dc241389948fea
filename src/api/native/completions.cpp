// Completions of raw prompts: OpenAI's, and llama-server's own.
#include "api/raw_prompts.h"
#include "api/reply_json.h"
#include "api/reply_settings.h"
#include "base/text.h"

namespace reprise::api {
namespace {

generate::ReplySettings read_settings(const Field& body, const serving::ServedModel& model) {
    generate::ReplySettings settings = read_reply_settings(body, model);
    if (const auto field = body.find("logprobs"); field && field->json() != false) {
        settings.logprobs = field->json() == true ? 1 : read_top_logprobs(*field, settings, model);
    }
    return settings;
}

class TextDialect : public Dialect {
public:
    TextDialect(const serving::ServedModel& model, const generate::ReplySettings& settings) : frame_(model, settings) {}

    Json whole(const std::vector<Reply>& replies) override {
        Json choices;
        for (const Reply& reply : replies) {
            choices.push_back(choice(count(choices), reply.text, reply.steps, OpenAiFrame::finish_reason(reply.end)));
        }
        return frame_.whole(kObject, std::move(choices), replies);
    }

    Json progress(int reply, const scheduler::Progress& /*progress*/) override {
        return chunk(choice(reply, {}, {}, nullptr));
    }

    Events step(int reply, const generate::SampledToken& step) override {
        if (step.text.empty() && !step.logprobs) return {};
        return only(chunk(choice(reply, step.text, {&step, 1}, nullptr)));
    }

    Events end(int reply, const generate::End& end, const std::vector<Reply>& all) override {
        Events chunks = only(chunk(choice(reply, end.text, {}, OpenAiFrame::finish_reason(end))));
        if (!all.empty()) frame_.add_totals(chunks.back(), all);
        return chunks;
    }

    Framing framing() const override { return Framing::with_done; }

private:
    static constexpr std::string_view kObject = "text_completion";

    Json choice(int reply, const chat::Delta& text, std::span<const generate::SampledToken> steps,
                const Json& finish_reason) const {
        return {{"text", text.content},
                {"index", reply},
                {"logprobs", frame_.logprobs(steps)},
                {"finish_reason", finish_reason}};
    }

    Json chunk(Json choice) const { return frame_.wrap(kObject, Json::array({std::move(choice)})); }

    OpenAiFrame frame_;
};

class NativeDialect : public Dialect {
public:
    NativeDialect(const Field& body, const serving::ServedModel& model, generate::ReplySettings settings,
                  const std::vector<cache::Prompt>& prompts)
        : model_(model), settings_(std::move(settings)), return_tokens_(body.flag("return_tokens", false)) {
        if (const auto fields = body.find("response_fields")) wanted_ = fields->texts();
        for (const cache::Prompt& prompt : prompts) prompts_.push_back(model.vocabulary().text(prompt.tokens));
        has_new_line_.resize(prompts.size() * settings_.choices);
    }

    Json whole(const std::vector<Reply>& replies) override {
        Json all;
        for (const Reply& reply : replies) {
            Json json = summary(count(all), reply.text.content, reply.end, false);
            for (const generate::SampledToken& step : reply.steps) {
                if (return_tokens_) json["tokens"].push_back(step.token);
            }
            add_logprobs(json, reply.steps);
            all.push_back(select(json));
        }
        return all.size() == 1 ? all.front() : all;
    }

    Json progress(int reply, const scheduler::Progress& progress) override {
        return partial(reply, "", {.prompt = progress.total});
    }

    Events step(int reply, const generate::SampledToken& step) override {
        if (contains(step.text.content, "\n")) has_new_line_[reply] = true;
        Events chunks = only(partial(reply, step.text.content, step.so_far));
        chunks.back()["tokens"].push_back(step.token);
        add_logprobs(chunks.back(), {&step, 1});
        return chunks;
    }

    Events end(int reply, const generate::End& end, const std::vector<Reply>& /*all*/) override {
        // Clients take no text from the last chunk.
        Events chunks;
        if (!end.text.empty()) chunks.push_back(partial(reply, end.text.content, end.report));
        chunks.push_back(select(summary(reply, "", end, true)));
        return chunks;
    }

    Framing framing() const override { return Framing::plain; }

private:
    static Json partial(int reply, const std::string& text, const scheduler::Report& report) {
        return {{"index", reply},
                {"content", text},
                {"tokens", Json::array()},
                {"stop", false},
                {"id_slot", -1},
                {"tokens_predicted", report.generated},
                {"tokens_evaluated", report.prompt}};
    }

    Json summary(int reply, const std::string& text, const generate::End& end, bool stream) const {
        static const std::map<generate::Stop, std::string_view> kStopNames = {
            {generate::Stop::end_token, "eos"}, {generate::Stop::word, "word"}, {generate::Stop::limit, "limit"}};
        Json json = partial(reply, text, end.report);
        json["stop"] = true;
        json["id_slot"] = end.slot;
        json["model"] = model_.name();
        json["generation_settings"] = describe_settings(settings_, stream);
        json["prompt"] = prompts_[reply / settings_.choices];
        json["has_new_line"] = has_new_line_[reply] || contains(text, "\n");
        json["truncated"] = end.report.context_full;
        json["stop_type"] = kStopNames.at(end.stop);
        json["stopping_word"] = end.word;
        json["tokens_cached"] = end.report.prompt + std::max(0, end.report.generated - 1);
        json["timings"] = describe_timings(end.report);
        return json;
    }

    void add_logprobs(Json& json, std::span<const generate::SampledToken> steps) const {
        if (settings_.logprobs)
            json["completion_probabilities"] =
                describe_logprobs(steps, model_.vocabulary(), settings_.sampled_logprobs);
    }

    // `response_fields` names paths such as "timings/prompt_n".
    Json select(const Json& json) const {
        if (wanted_.empty()) return json;
        Json selected = Json::object();
        for (const std::string& path : wanted_) {
            const Json* value = &json;
            for (const std::string& key : split(path, '/'))
                value = value != nullptr && value->contains(key) ? &value->at(key) : nullptr;
            if (value != nullptr) selected[path] = *value;
        }
        return selected;
    }

    const serving::ServedModel& model_;
    generate::ReplySettings settings_;
    bool return_tokens_;
    std::vector<std::string> wanted_;
    std::vector<std::string> prompts_;
    std::vector<bool> has_new_line_;
};

Exchange complete_natively(const Call& call, const std::vector<cache::Prompt>& prompts,
                           const generate::ReplySettings& settings) {
    auto dialect = std::make_unique<NativeDialect>(call.body, call.model, settings, prompts);
    return {.replies = call.model.complete(prompts, settings, call.caller()), .dialect = std::move(dialect)};
}

}  // namespace

Exchange text_completion(const Call& call) {
    const Field& body = call.body;
    serving::ServedModel& model = call.model;
    if (body.flag("echo", false)) body.at("echo").reject("is not supported");
    if (!body.text_or_empty("suffix").empty()) body.at("suffix").reject("is not supported");
    const generate::ReplySettings settings = read_settings(body, model);
    return {.replies = model.complete(read_prompts(call, settings.choices), settings, call.caller()),
            .dialect = std::make_unique<TextDialect>(model, settings)};
}

Exchange native_completion(const Call& call) {
    const generate::ReplySettings settings = read_settings(call.body, call.model);
    return complete_natively(call, read_prompts(call, settings.choices), settings);
}

Exchange infill(const Call& call) {
    const generate::ReplySettings settings = read_settings(call.body, call.model);
    return complete_natively(call, {read_infill(call, settings.max_tokens)}, settings);
}

}  // namespace reprise::api
