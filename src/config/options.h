#pragma once

#include <functional>
#include <string>
#include <vector>

#include "config/config.h"

namespace reprise::config {

struct Option {
    std::string flags;  // Separated by spaces.
    std::string value;  // Its name in the help. Empty for a switch.
    std::string help;
    // Throws InvalidInput, which says what is wrong with the value.
    std::function<void(Config&, const std::string&)> apply;
    bool accumulates = false;  // Otherwise only the last use counts.
};

// Every option, in the order of the help.
std::vector<Option> options();

// Takes llama-server's variables for what no flag has set.
void read_environment(Config& config);

}  // namespace reprise::config
