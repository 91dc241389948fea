#include "models/request_log.h"

#include <spdlog/spdlog.h>

#include <chrono>
#include <fstream>

#include "base/errors.h"
#include "base/log_text.h"

namespace reprise::models {
namespace {

std::string explain_waste(const scheduler::Report& report) {
    using enum scheduler::Waste;
    switch (report.cause) {
        case cache_off: return "the request set cache_prompt to false";
        case evicted: return "state was evicted; a larger --cache-ram or --cache-disk would keep it";
        case restore_failed: return "saved state could not be loaded";
        case slow_disk: return "computing it is faster than reading it from disk";
        case no_checkpoint: break;
    }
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
    if (report.parked > 0) line += fmt::format("; parked {}", report.parked);
    if (report.wasted() > 0) line += fmt::format("; wasted {}: {}", report.wasted(), explain_waste(report));
    if (report.context_full) line += "; the context is full";
    if (report.cancelled) line += "; cancelled";
    if (report.error) line += fmt::format("; failed: {}", loggable(*report.error));
    return line;
}

std::string describe(std::uint64_t id, const explain::Explanation& explanation, bool with_text) {
    const explain::Wording wording = wording_of(explanation.cause);
    std::string line = fmt::format("why {}: {} At token {}", id, wording.summary, explanation.token);
    if (explanation.message) line += fmt::format(", in message {}", *explanation.message);
    if (const auto& [shared, was, now] = explanation.quotes; with_text && !(shared.empty() && was.empty()))
        line += fmt::format(", after {:?},{} now {:?}", shared, was.empty() ? "" : fmt::format(" was {:?},", was), now);
    return line +
           fmt::format(". It cost {} tokens, {:.2f} s. {}", explanation.tokens, explanation.seconds, wording.advice);
}

PromptLog::PromptLog(std::filesystem::path folder) : folder_(std::move(folder)) {
    std::error_code error;
    if (enabled()) std::filesystem::create_directories(folder_, error);
    if (error)
        throw InvalidInput(fmt::format("--log-prompts-dir: cannot create {}: {}", folder_.string(), error.message()));
}

void PromptLog::write(std::string_view prompt) {
    const auto now =
        std::chrono::duration_cast<std::chrono::milliseconds>(std::chrono::system_clock::now().time_since_epoch());
    const std::filesystem::path path = folder_ / fmt::format("{}-{:06}.txt", now.count(), ++written_);
    if (!(std::ofstream(path, std::ios::binary) << prompt << std::flush))
        spdlog::warn("cannot write {}", path.string());
}

}  // namespace reprise::models
