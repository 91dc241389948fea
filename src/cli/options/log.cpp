#include "cli/options.h"
#include "cli/values.h"

namespace reprise::cli {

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
        {"--log-progress", "SECONDS", "log a request's progress after this much silence; 0 also hides its progress bar (default: 5)",
         [](Config& c, Text v) { c.log.progress_seconds = whole(v, 0); }},
        toggle("--log-text", "", "quote conversations in the log, where a prompt parts from an earlier one and in errors (default: off)",
               [](Config& c, bool on) { c.logs_text = on; }),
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

}  // namespace reprise::cli
