#pragma once

#include <optional>
#include <vector>

#include "api/settings.h"
#include "models/settings.h"

namespace reprise::config {

struct Config {
    models::Settings model;
    // With a preset or a folder of models: each one's settings. Its first alias is its name.
    std::optional<std::vector<models::Settings>> catalog;
    int most_models = 4;  // Loaded at once. Zero: no limit.
    bool loads_on_demand = true;
    api::Settings server;
    bool verbose = false;
};

// Throws InvalidInput, which names the flag. Exits after --help.
Config read_command_line(int argc, const char* const* argv);

}  // namespace reprise::config
