#include "explain/log_lines.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include "base/log_text.h"
#include "base/units.h"

namespace reprise::explain {
namespace {

std::string explain_waste(const scheduler::Report& report) {
    if (report.cause != scheduler::Waste::no_checkpoint) return std::string(wording_of(report.cause).remark);
    return fmt::format("it matches up to token {}, with no checkpoint after token {}", report.known, report.reused);
}

std::string time_and_speed(int tokens, double seconds) {
    const std::string time = describe_duration(seconds);
    return tokens > 0 && seconds > 0 ? fmt::format("{} ({})", time, describe_speed(tokens / seconds)) : time;
}

std::string describe_times(const scheduler::Report& report) {
    constexpr double kNoticeableWait = 0.1;
    std::string text;
    if (report.queue_seconds >= kNoticeableWait)
        text = fmt::format("queue {}, ", describe_duration(report.queue_seconds));
    text += "prefill " + time_and_speed(report.computed, report.prompt_seconds);
    // The prefill yields the first token.
    if (report.generated > 1) text += ", decode " + time_and_speed(report.generated - 1, report.reply_seconds);
    return text;
}

}  // namespace

std::string describe_start(std::uint64_t id, const scheduler::Progress& first, const std::string& model) {
    return fmt::format("request {} starts: prompt {} tokens, {} from the cache, {} to compute{}", id, first.total,
                       first.reused, first.total - first.reused,
                       model.empty() ? "" : fmt::format("; model {:?}", model));
}

std::string describe(std::uint64_t id, const Loop& loop, const LoopSettings& settings) {
    const std::string unit = loop.characters == 1 ? "character" : fmt::format("{} characters", loop.characters);
    return fmt::format("request {} loops: it has written the same {} {} times in a row. {}", id, unit, loop.repeats,
                       advice_on_loop(settings));
}

std::string describe(const scheduler::Report& report) {
    std::string line = fmt::format(
        "request {}: prompt {}, reused {}, computed {}, generated {}, calls {}, checkpoints {}, cache {}; {}",
        report.id, report.prompt, report.reused, report.computed, report.generated, report.calls, report.checkpoints,
        describe_size(report.cache_bytes), describe_times(report));
    if (report.drafted > 0) line += fmt::format("; drafted {}, accepted {}", report.drafted, report.accepted);
    if (report.ahead > 0) line += fmt::format("; after {} computed ahead", report.ahead);
    if (report.swapped_out > 0) line += fmt::format("; swapped out {}", report.swapped_out);
    if (report.wasted() > 0) line += fmt::format("; wasted {}: {}", report.wasted(), explain_waste(report));
    if (report.context_full) line += "; the context is full";
    if (report.cancelled) line += "; cancelled";
    if (report.error) line += fmt::format("; failed: {}", loggable(*report.error));
    return line;
}

std::string describe(std::uint64_t id, const Explanation& explanation, bool with_text) {
    std::string place = fmt::format(" At token {}", explanation.token);
    if (explanation.message) place += fmt::format(", in message {}", *explanation.message);
    const auto& [shared, was, now] = explanation.quotes;
    const bool quotes = with_text && !(shared.empty() && was.empty());
    if (quotes)
        place +=
            fmt::format(", after {:?},{} now {:?}", shared, was.empty() ? "" : fmt::format(" was {:?},", was), now);

    std::string line = fmt::format("why {}: {}", id, wording_of(explanation.cause).summary);
    if (explanation.token > 0 || explanation.tokens > 0 || quotes) line += place + ".";
    if (explanation.tokens > 0)
        line += fmt::format(" It cost {} tokens, {}.", explanation.tokens, describe_duration(explanation.seconds));
    return fmt::format("{} {}", line, explanation.advice);
}

std::string describe(std::uint64_t id, const chat::Deferral& deferral) {
    return fmt::format("deferred {}: {}; the exact prompt would have cost {} tokens more", id,
                       fmt::join(deferral.edits.names(), ", "), deferral.saved);
}

}  // namespace reprise::explain
