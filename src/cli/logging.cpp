#include "cli/logging.h"

#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/dist_sink.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <chrono>
#include <set>

#include "base/errors.h"
#include "base/progress_bar.h"
#include "chat/json.h"
#include "explain/progress_log.h"

namespace reprise::cli {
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

// Keeps the console's lines apart from the progress bars.
class AboveProgressBars final : public spdlog::sinks::sink {
public:
    explicit AboveProgressBars(spdlog::sink_ptr console) : console_(std::move(console)) {}

    // An error may be the process's last word, and must not leave a bar in the shell's prompt.
    void log(const spdlog::details::log_msg& message) override {
        write_above_progress_bars([&] { console_->log(message); }, message.level < spdlog::level::err);
    }
    void flush() override { console_->flush(); }
    void set_pattern(const std::string& pattern) override { console_->set_pattern(pattern); }
    void set_formatter(std::unique_ptr<spdlog::formatter> formatter) override {
        console_->set_formatter(std::move(formatter));
    }

private:
    spdlog::sink_ptr console_;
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
    // They share one lock, so that the console and the file get the lines of several threads in the same order.
    const auto sinks = std::make_shared<spdlog::sinks::dist_sink_mt>();
    sinks->add_sink(std::make_shared<AboveProgressBars>(console_sink(settings)));
    if (!settings.file.empty()) sinks->add_sink(file_sink(settings.file));
    const auto logger = std::make_shared<spdlog::logger>("reprise", sinks);
    if (settings.is_json) {
        logger->set_formatter(std::make_unique<JsonLines>());
    } else {
        logger->set_pattern(
            fmt::format("{}{}%v", settings.shows_time ? "%H:%M:%S.%e " : "", settings.shows_level ? "%^%l%$: " : ""));
    }
    logger->set_level(level_of(settings));
    logger->flush_on(spdlog::level::trace);
    spdlog::set_default_logger(logger);
    // Whatever reads the JSON may print to the same terminal.
    explain::configure_progress({.seconds = settings.progress_seconds,
                                 .has_bars = !settings.is_json && logger->should_log(spdlog::level::info)});

    std::set<std::string_view> given;  // A notice that applies to all models is logged only once.
    for (const std::string& notice : settings.notices) {
        if (given.insert(notice).second) spdlog::warn("{}", notice);
    }
}

}  // namespace reprise::cli
