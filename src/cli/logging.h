#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace reprise::cli {

struct LogSettings {
    int verbosity = 3;  // On llama-server's scale.
    int progress_seconds = 5;
    bool is_disabled = false;
    bool is_json = false;
    bool shows_level = true;
    bool shows_time = true;
    std::optional<bool> has_colors;  // Nothing: on a terminal.
    std::filesystem::path file;
    std::vector<std::string> notices;  // About the options. They wait until the log is set up.
};

// Sets up spdlog's default logger, and logs the notices. Call it before there are threads. Throws InvalidInput.
void start_logging(const LogSettings& settings);

}  // namespace reprise::cli
