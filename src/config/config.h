#pragma once

#include <string>
#include <vector>

#include "models/settings.h"

namespace reprise::config {

struct Config {
    models::Settings model;
    std::string host = "127.0.0.1";
    int port = 8080;
    std::vector<std::string> api_keys;
    double heartbeat_seconds = 10;  // None unless it is positive.
    bool verbose = false;
};

// Throws InvalidInput, which names the flag. Exits after --help.
Config read_command_line(int argc, const char* const* argv);

}  // namespace reprise::config
