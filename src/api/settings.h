#pragma once

#include <string>
#include <vector>

namespace reprise::api {

struct Settings {
    std::string host = "127.0.0.1";
    int port = 8080;
    std::vector<std::string> keys;
    double heartbeat_seconds = 10;  // None unless it is positive.
};

}  // namespace reprise::api
