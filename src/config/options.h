// The table of options, which yields flags, environment variables, preset keys, --help and the manual.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "config/config.h"

namespace reprise::config {

enum class Standing : std::uint8_t { implemented, needless, refused };

struct Option {
    std::string names;  // Flags, then environment variables, separated by spaces.
    std::string value;  // Its name in the help. Empty for a switch.
    std::string help;   // Or why it is needless or refused.
    // A switch gets "on" or "off". Throws InvalidInput, which says what is wrong with the value.
    std::function<void(Config&, const std::string&)> apply;
    bool accumulates = false;  // Otherwise only the last use counts.
    std::string opposites;     // The flags that turn a switch off.
    Standing standing = Standing::implemented;
};

Option toggle(std::string names, std::string opposites, std::string help, std::function<void(Config&, bool)> apply);
// Accepted with a notice.
Option needless(std::string names, std::string value, std::string reason);
// Stops the start. A switch does so only when it is turned on.
Option refused(std::string names, std::string value, std::string reason, std::string opposites = "");

std::vector<Option> engine_options();
std::vector<Option> download_options();
std::vector<Option> cache_options();
std::vector<Option> server_options();
std::vector<Option> task_options();
std::vector<Option> reply_options();
std::vector<Option> sampling_options();

// Every option, in the order of the help.
std::vector<Option> options();

// Takes llama-server's variables for what no flag has set.
void read_environment(Config& config);

}  // namespace reprise::config
