#include "generate/generation.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "base/log_text.h"
#include "base/text.h"

namespace reprise::generate {
namespace {

constexpr std::size_t kIdSize = 9;  // Mistral's templates take no other.

}  // namespace

Generation::Generation(const engine::Vocabulary& vocabulary, const ReplySettings& settings, ReplyPlan plan,
                       const cache::Prompt& prompt, int context_size, Address address)
    : vocabulary_(vocabulary),
      settings_(settings),
      plan_(std::move(plan)),
      sampler_(vocabulary, settings.sampling, prompt.tokens, context_size),
      decoder_(vocabulary, plan_.rules, plan_.parser, prompt.tokens),
      stops_(settings.stops),
      address_(std::move(address)),
      ticket_(address_.slots->take(prompt.path(), settings.slot, settings.is_cached)) {
    start_watch();
}

void Generation::start_watch() {
    const engine::SamplingSettings& sampling = settings_.sampling;
    const explain::ProgressLog::Facts facts{.model = address_.model,
                                            .settings = {.is_greedy = sampling.temperature <= 0,
                                                         .has_dry_penalty = sampling.dry_multiplier > 0,
                                                         .has_limit = settings_.max_tokens >= 0},
                                            .has_looped = has_looped_};
    watch_ = std::make_shared<explain::Watch>();
    address_.finisher->add([log = address_.progress_log, watch = watch_, facts] { log->add(watch, facts); });
}

void Generation::on_progress(const scheduler::Progress& progress) {
    if (watch_->note_progress(progress))
        address_.finisher->add([log = address_.progress_log, watch = watch_] { log->look_at(*watch); });
    if (!first_part_) address_.channel->send({.reply = address_.reply, .what = progress});
}

std::optional<Token> Generation::on_logits(std::span<const float> logits, const scheduler::Report& so_far) {
    if (settings_.max_tokens == 0) return std::nullopt;
    const Token token = decoder_.choose(sampler_, logits);
    const bool is_end = vocabulary_.ends_reply(token);
    const std::string text = is_end && !settings_.shows_control_tokens ? "" : text_of(token);
    sampler_.accept(token);
    decoder_.accept(token, text);
    tokens_.push_back(token);
    watch_->note_token(text.empty() ? vocabulary_.piece(token) : text);  // A loop of hidden tokens counts too.
    if (plan_.parser.is_reasoning()) ++reasoning_tokens_;

    SampledToken step{.token = token,
                      .text = parse(characters_.feed(text), chat::Flow::open),
                      .logprobs = {},
                      .so_far = with_first_part(so_far)};
    if (const auto top_n = settings_.logprobs) {
        step.logprobs = settings_.sampled_logprobs ? sampler_.sampled_logprobs(token, *top_n)
                                                   : engine::model_logprobs(logits, token, *top_n);
    }
    address_.channel->send({.reply = address_.reply, .what = std::move(step)});

    if (is_end || plan_.parser.has_all()) stop_ = Stop::end_token;
    const bool has_ended = stop_ != Stop::limit || stops_.met() || plan_.parser.has_spoiled_call();
    if (has_ended || count(tokens_) == settings_.max_tokens) return std::nullopt;
    return token;
}

bool Generation::resume_from_shorter_prompt(const scheduler::Report& report) {
    const bool may_resume = report.context_full && !report.error && !first_part_ && plan_.shorter_prompt;
    const cache::Prompt* shorter = may_resume ? plan_.shorter_prompt() : nullptr;
    if (shorter == nullptr) return false;
    address_.entry->close(report);
    release_slot(report);
    ticket_ = address_.slots->take(shorter->path(), ticket_.slot, settings_.is_cached);
    holds_slot_ = true;
    first_part_ = {.report = report, .shorter_prompt = count(shorter->tokens)};
    start_watch();

    scheduler::Request rest{.prompt = *shorter,
                            .is_cached = settings_.is_cached,
                            .max_tokens = settings_.max_tokens < 0 ? -1 : settings_.max_tokens - count(tokens_),
                            .listener = shared_from_this(),
                            .temperature = settings_.sampling.temperature,
                            .phrases = plan_.phrases,
                            .id = id()};
    rest.prompt.tokens.insert(rest.prompt.tokens.end(), tokens_.begin(), tokens_.end());
    rest.prompt.structure.next_turn = count(shorter->tokens);
    rest_entry_ = address_.enter_rest(rest.prompt);
    address_.engine_thread->submit({std::move(rest)});
    return true;
}

// The client sees a resumed reply as one request, whose prompt is the shorter one.
scheduler::Report Generation::with_first_part(scheduler::Report report) const {
    if (!first_part_) return report;
    const scheduler::Report& first = first_part_->report;
    report.prompt = first_part_->shorter_prompt;
    report.known = std::min(report.known, report.prompt);
    report.reused = std::min(report.reused, report.prompt);
    report.computed += first.computed;
    report.generated += first.generated;
    report.drafted += first.drafted;
    report.accepted += first.accepted;
    report.prompt_seconds += first.prompt_seconds;
    report.reply_seconds += first.reply_seconds;
    return report;
}

void Generation::on_end(const scheduler::Report& report) {
    address_.finisher->add([self = shared_from_this(), report] { self->finish(report); });
}

void Generation::finish(const scheduler::Report& report) {
    End end{.report = report};
    try {
        has_looped_ = address_.progress_log->remove(*watch_);
        if (resume_from_shorter_prompt(report)) return;
        end = conclude(report);
    } catch (const std::exception& error) {
        end.report.error = fmt::format("the reply could not be finished: {}", error.what());
        spdlog::warn("request {} failed: {}", report.id, loggable(*end.report.error));
        release_slot(end.report);
    }
    address_.channel->send({.reply = address_.reply, .what = std::move(end)});
}

void Generation::release_slot(const scheduler::Report& report) {
    if (std::exchange(holds_slot_, false)) address_.slots->give_back(ticket_, tokens_, report);
}

End Generation::conclude(const scheduler::Report& report) {
    chat::Delta rest;
    if (!stops_.met())
        rest = parse(characters_.finish(), stop_ == Stop::end_token ? chat::Flow::complete : chat::Flow::cut_off);
    if (stops_.met()) stop_ = Stop::word;
    // Clients know not to run the last call of a reply that was cut off.
    if (plan_.parser.has_spoiled_call()) stop_ = Stop::limit;
    End end{.text = std::move(rest),
            .stop = stop_,
            .word = stops_.met().value_or(""),
            .called = !said_.calls.empty(),
            .reasoning_tokens = reasoning_tokens_,
            .report = with_first_part(report),
            .slot = ticket_.slot};
    end.report.generated = count(tokens_);
    release_slot(end.report);
    scheduler::Report last_part = report;
    last_part.generated = count(tokens_) - (first_part_ ? first_part_->report.generated : 0);
    current_entry().close(last_part);
    if (plan_.on_outcome && !report.error && !report.cancelled && !tokens_.empty()) {
        prompt::FinishedReply whole = outcome();
        // With several choices, it is unknown which one the client will continue.
        if (settings_.choices == 1) address_.entry->add_reply(whole.message, whole.tokens);
        plan_.on_outcome(std::move(whole));
    }
    return end;
}

std::string Generation::text_of(Token token) const {
    const bool hidden = vocabulary_.is_control(token) && std::ranges::count(plan_.shown_controls, token) == 0;
    return hidden && !settings_.shows_control_tokens ? "" : vocabulary_.piece(token);
}

// Stop strings apply only to the answer. In the reasoning one would leave no answer, and in a call half a call.
void Generation::apply_stops(chat::Delta& delta, chat::Flow flow) {
    const std::string answer = delta.content.substr(plan_.parser.inline_size());
    delta.content.resize(plan_.parser.inline_size());
    if (!delta.calls.empty()) delta.content += stops_.finish();
    delta.content += stops_.feed(answer);
    if (flow != chat::Flow::open) delta.content += stops_.finish();
}

chat::Delta Generation::parse(std::string_view text, chat::Flow flow) {
    chat::Delta read = plan_.parser.feed(text, flow);
    apply_stops(read, flow);
    chat::Delta delta = std::exchange(plan_.given, {});
    delta += read;
    for (chat::CallPiece& piece : delta.calls) {
        if (piece.begins()) piece.id = random_word(kIdSize);
    }
    said_ += delta;
    return delta;
}

prompt::FinishedReply Generation::outcome() const {
    prompt::FinishedReply outcome{.message = said_.message(),
                                  .tokens = tokens_,
                                  .cut_off = stop_ == Stop::limit,
                                  .changed_prompt = first_part_.has_value()};
    // Templates tell an empty block of reasoning from none.
    if (plan_.parser.has_reasoned() && settings_.reasoning.split) outcome.message.reasoning = said_.reasoning;
    const std::string word = stops_.met().value_or("");
    for (std::string dropped; !contains(dropped, word) && !outcome.tokens.empty(); outcome.tokens.pop_back()) {
        dropped.insert(0, text_of(outcome.tokens.back()));
    }
    return outcome;
}

}  // namespace reprise::generate
