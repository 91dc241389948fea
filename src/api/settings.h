#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace reprise::api {

// Which web pages may call the server.
struct CorsSettings {
    std::vector<std::string> origins = {"*"};  // Also "localhost", for any port of this machine.
    std::string methods = "GET, POST, DELETE, OPTIONS";
    std::string headers = "*";
    bool credentials = true;
};

struct Settings {
    std::vector<std::string> hosts = {"127.0.0.1"};  // One that ends in .sock is a Unix socket.
    int port = 8080;
    bool shares_port = false;
    std::filesystem::path tls_key;
    std::filesystem::path tls_certificate;
    std::string prefix;  // Of every path. Empty, or with a slash at its start and none at its end.
    std::filesystem::path static_files;
    bool serves_files = true;
    CorsSettings cors;
    std::vector<std::string> keys;
    double heartbeat_seconds = 10;  // None unless it is positive.
    int timeout_seconds = 60;
    int idle_threads = 8;
    int max_requests = 512;  // Running or waiting.
};

}  // namespace reprise::api
