#include "engine/log.h"

#include <fmt/ranges.h>
#include <llama.h>
#include <spdlog/spdlog.h>

#include <mutex>
#include <set>
#include <utility>

#include "base/mutex.h"
#include "base/text.h"

namespace reprise::engine {
namespace {

using Level = spdlog::level::level_enum;

struct ThreadLog {
    LogMode mode = LogMode::plain;
    Level level = Level::debug;  // The last message's level, which a continuation inherits.
    std::string first_error;     // The engine logs the cause first, then each caller's failure.
    std::vector<std::string> waiting_errors;
};

ThreadLog& thread_log() {
    thread_local ThreadLog log;
    return log;
}

class GivenWarnings {
public:
    bool add(const std::string& line) {
        const Lock lock(mutex_);
        if (lines_.size() >= kMax) lines_.clear();
        return lines_.insert(line).second;
    }

    void clear() {
        const Lock lock(mutex_);
        lines_.clear();
    }

private:
    static constexpr std::size_t kMax = 1024;

    Mutex mutex_;
    std::set<std::string> lines_ GUARDED_BY(mutex_);
};

GivenWarnings& given_warnings() {
    static GivenWarnings warnings;
    return warnings;
}

Level level_of(ggml_log_level level) {
    if (level == GGML_LOG_LEVEL_ERROR) return Level::err;
    return level == GGML_LOG_LEVEL_WARN ? Level::warn : Level::debug;
}

// Whether the user need not read a warning or an error.
bool is_noise(std::string_view line) {
    // Loading shows its progress in dots, which continue whatever message came before.
    if (line.find_first_not_of('.') == std::string_view::npos) return true;
    // With M-RoPE, the tokens of an image share their positions. The recurrent memory remarks on that at every image.
    if (contains(line, "non-consecutive token position")) return true;
    // These describe how a draft head's KV cache is meant to be set up.
    if (contains(line, "sharing with layer") || contains(line, "using full-size SWA cache")) return true;
    // Several steps read a GGUF header. Only the one that fails reports the cause, in its own error.
    return line.starts_with("gguf_") && thread_log().mode != LogMode::attempt;
}

// Groups warnings for deduplication: an MTP head that is not loaded causes one for each of its tensors.
std::string topic_of(const std::string& warning) {
    const std::string unused = "model has unused tensor";
    return warning.starts_with(unused) ? unused : warning;
}

void take_line(const std::string& line) {
    ThreadLog& log = thread_log();
    if (log.level == Level::err && log.first_error.empty()) log.first_error = line;

    Level level = log.mode == LogMode::dry_run || is_noise(line) ? Level::debug : log.level;
    if (level == Level::warn && !given_warnings().add(topic_of(line))) level = Level::debug;
    if (level == Level::err && log.mode == LogMode::attempt) {
        log.waiting_errors.push_back(line);
    } else {
        spdlog::log(level, "engine: {}", line);
    }
}

void take_message(ggml_log_level level, const char* text, void* /*unused*/) {
    if (level != GGML_LOG_LEVEL_CONT) thread_log().level = level_of(level);
    for (const std::string& line : split(text, '\n')) {
        if (!trim(line).empty()) take_line(std::string(trim_right(line)));
    }
}

void log_waiting_errors() {
    for (const std::string& line : std::exchange(thread_log().waiting_errors, {})) spdlog::error("engine: {}", line);
}

}  // namespace

void log_abort(const char* message) {
    log_waiting_errors();
    spdlog::critical("engine: {}", trim_right(message));
    spdlog::default_logger()->flush();
}

void take_over_log() {
    static std::once_flag once;
    std::call_once(once, llama_log_set, take_message, nullptr);
}

std::string take_complaint() {
    ThreadLog& log = thread_log();
    const std::string first = std::exchange(log.first_error, {});
    const std::vector<std::string> all = std::exchange(log.waiting_errors, {});
    return all.empty() ? first : fmt::to_string(fmt::join(all, "; "));
}

void forget_warnings() { given_warnings().clear(); }

LogScope::LogScope(LogMode mode) : outer_(std::exchange(thread_log().mode, mode)) { thread_log().first_error.clear(); }

LogScope::~LogScope() {
    log_waiting_errors();
    thread_log().first_error.clear();
    thread_log().mode = outer_;
}

}  // namespace reprise::engine
