#include "models/generation.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "models/request_log.h"

namespace reprise::models {

Generation::Generation(const engine::Vocabulary& vocabulary, const ReplySettings& settings, ReplyReading reading,
                       TokenSpan prompt, int context_size, Address address)
    : vocabulary_(vocabulary),
      settings_(settings),
      reading_(std::move(reading)),
      sampler_(vocabulary, settings.sampling, prompt, context_size),
      filter_(settings.stops),
      address_(std::move(address)) {}

void Generation::on_progress(const scheduler::Progress& progress) {
    address_.channel->send({.reply = address_.reply, .what = progress});
}

std::optional<Token> Generation::on_logits(std::span<const float> logits, const scheduler::Report& so_far) {
    if (settings_.most_tokens == 0) return std::nullopt;
    const Token token = sampler_.sample(logits);
    const bool is_end = vocabulary_.ends_reply(token);
    Step step{.token = token, .text = parse(filter_.feed(is_end ? "" : text_of(token))), .odds = {}, .so_far = so_far};
    if (const auto rivals = settings_.odds) {
        step.odds =
            settings_.sampled_odds ? sampler_.sampled_odds(token, *rivals) : engine::model_odds(logits, token, *rivals);
    }
    address_.channel->send({.reply = address_.reply, .what = std::move(step)});

    if (is_end) stop_ = Stop::end_token;
    if (filter_.met()) stop_ = Stop::word;
    if (++generated_ == settings_.most_tokens || stop_ != Stop::limit) return std::nullopt;
    return token;
}

void Generation::on_end(const scheduler::Report& report) {
    End end{.text = parse(filter_.finish()), .stop = stop_, .word = filter_.met().value_or(""), .report = report};
    end.text += reading_.parser.finish();
    end.report.generated = generated_;
    spdlog::log(report.error ? spdlog::level::warn : spdlog::level::info, "{}", describe(end.report));
    address_.channel->send({.reply = address_.reply, .what = std::move(end)});
}

std::string Generation::text_of(Token token) const {
    const bool hidden = vocabulary_.is_control(token) && std::ranges::count(reading_.shown_controls, token) == 0;
    return hidden ? "" : vocabulary_.piece(token);
}

chat::Delta Generation::parse(std::string_view text) {
    chat::Delta delta = std::exchange(reading_.given, {});
    return delta += reading_.parser.feed(text);
}

}  // namespace reprise::models
