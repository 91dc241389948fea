#include "config/logging.h"

#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <chrono>
#include <set>

#include "chat/json.h"
#include "config/options.h"
#include "config/values.h"

namespace reprise::config {
namespace {

// One object a line, with llama-server's fields. Its time is in microseconds since the start.
class JsonLines final : public spdlog::formatter {
public:
    void format(const spdlog::details::log_msg& message, spdlog::memory_buf_t& line) override {
        const auto time = std::chrono::duration_cast<std::chrono::microseconds>(message.time - start_);
        const auto level = message.level == spdlog::level::warn ? "warn" : spdlog::level::to_string_view(message.level);
        const Json object = {{"type", "log"},
                             {"time", time.count()},
                             {"level", fmt::to_string(level)},
                             {"msg", fmt::to_string(message.payload)}};
        fmt::format_to(std::back_inserter(line), "{}\n", to_text(object));
    }

    std::unique_ptr<spdlog::formatter> clone() const override { return std::make_unique<JsonLines>(*this); }

private:
    spdlog::log_clock::time_point start_ = spdlog::log_clock::now();
};

// Errors always show: a start must not fail in silence.
spdlog::level::level_enum level_of(const LogSettings& settings) {
    if (settings.is_disabled || settings.verbosity < 2) return spdlog::level::err;
    if (settings.verbosity == 2) return spdlog::level::warn;
    return settings.verbosity == 3 ? spdlog::level::info : spdlog::level::debug;
}

spdlog::sink_ptr console_sink(const LogSettings& settings) {
    if (settings.is_json) return std::make_shared<spdlog::sinks::stdout_sink_mt>();
    spdlog::color_mode mode = spdlog::color_mode::automatic;
    if (settings.has_colors) mode = *settings.has_colors ? spdlog::color_mode::always : spdlog::color_mode::never;
    return std::make_shared<spdlog::sinks::stderr_color_sink_mt>(mode);
}

spdlog::sink_ptr file_sink(const std::filesystem::path& path) {
    try {
        return std::make_shared<spdlog::sinks::basic_file_sink_mt>(path.string());
    } catch (const spdlog::spdlog_ex& error) {
        throw InvalidInput(fmt::format("--log-file: {}", error.what()));
    }
}

}  // namespace

void start_logging(const LogSettings& settings) {
    const auto logger = std::make_shared<spdlog::logger>("reprise", console_sink(settings));
    if (!settings.file.empty()) logger->sinks().push_back(file_sink(settings.file));
    if (settings.is_json) {
        logger->set_formatter(std::make_unique<JsonLines>());
    } else {
        logger->set_pattern(
            fmt::format("{}{}%v", settings.shows_time ? "%H:%M:%S.%e " : "", settings.shows_level ? "%^%l%$: " : ""));
    }
    logger->set_level(level_of(settings));
    logger->flush_on(spdlog::level::trace);
    spdlog::set_default_logger(logger);

    std::set<std::string_view> given;  // What all models share is noticed once for each.
    for (const std::string& notice : settings.notices) {
        if (given.insert(notice).second) spdlog::warn("{}", notice);
    }
}

// clang-format off
std::vector<Option> log_options() {
    return {
        {"-lv --verbosity --log-verbosity LLAMA_ARG_LOG_VERBOSITY LLAMA_LOG_VERBOSITY", "N",
         "1 logs errors, 2 also warnings, 3 also requests, 4 or more also the engine's own log (default: 3)",
         [](Config& c, Text v) { c.log.verbosity = whole(v, -kAny); }},
        {"-v --verbose --log-verbose", "", "as -lv 5",
         [](Config& c, Text /*unused*/) { c.log.verbosity = 5; }},
        {"--log-disable", "", "log nothing but errors",
         [](Config& c, Text /*unused*/) { c.log.is_disabled = true; }},
        {"--log-file LLAMA_ARG_LOG_FILE LLAMA_LOG_FILE", "FILE", "also append the log to this file",
         [](Config& c, Text v) { c.log.file = v; }},
        toggle("--log-jsonl LLAMA_ARG_LOG_JSONL", "--no-log-jsonl", "log JSON objects to standard output, one a line (default: off)",
               [](Config& c, bool on) { c.log.is_json = on; }),
        {"--log-colors LLAMA_ARG_LOG_COLORS LLAMA_LOG_COLORS", "[on|off|auto]", "color each line's level (default: auto, on a terminal)",
         [](Config& c, Text v) { c.log.has_colors = on_or_off(v); }},
        toggle("--log-prefix LLAMA_ARG_LOG_PREFIX LLAMA_LOG_PREFIX", "--no-log-prefix", "show each line's level (default: on)",
               [](Config& c, bool on) { c.log.shows_level = on; }),
        toggle("--log-timestamps LLAMA_ARG_LOG_TIMESTAMPS LLAMA_LOG_TIMESTAMPS", "--no-log-timestamps", "show each line's time (default: on)",
               [](Config& c, bool on) { c.log.shows_time = on; }),
        needless("--perf LLAMA_ARG_PERF", "", "reprise times every request itself", "--no-perf"),
        needless("--verbose-prompt", "", "--log-prompts-dir shows the prompts"),
    };
}
// clang-format on

}  // namespace reprise::config
