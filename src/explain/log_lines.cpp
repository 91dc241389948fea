#include "explain/log_lines.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include "base/log_text.h"

namespace reprise::explain {
namespace {

std::string explain_waste(const scheduler::Report& report) {
    if (report.cause != scheduler::Waste::no_checkpoint) return std::string(wording_of(report.cause).remark);
    return fmt::format("it matches up to token {}, with no checkpoint after token {}", report.known, report.reused);
}

}  // namespace

std::string describe(const scheduler::Report& report) {
    std::string line = fmt::format(
        "request {}: prompt {}, reused {}, computed {}, generated {}, calls {}, checkpoints {}, cache {} bytes, "
        "{:.3f} s + {:.3f} s",
        report.id, report.prompt, report.reused, report.computed, report.generated, report.calls, report.checkpoints,
        report.cache_bytes, report.prompt_seconds, report.reply_seconds);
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
    const Wording wording = wording_of(explanation.cause);
    std::string line = fmt::format("why {}: {} At token {}", id, wording.summary, explanation.token);
    if (explanation.message) line += fmt::format(", in message {}", *explanation.message);
    if (const auto& [shared, was, now] = explanation.quotes; with_text && !(shared.empty() && was.empty()))
        line += fmt::format(", after {:?},{} now {:?}", shared, was.empty() ? "" : fmt::format(" was {:?},", was), now);
    return line + fmt::format(". It cost {} tokens, {:.2f} s. {}", explanation.tokens, explanation.seconds,
                              explanation.advice);
}

std::string describe(std::uint64_t id, const chat::Deferral& deferral) {
    return fmt::format("deferred {}: {}; the exact prompt would have cost {} tokens more", id,
                       fmt::join(deferral.edits.names(), ", "), deferral.saved);
}

}  // namespace reprise::explain
