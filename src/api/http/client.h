// Asks a running server, for the commands that work with one.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>

namespace reprise::api {

struct ClientRequest {
    std::string url;  // Without a query.
    std::map<std::string, std::string> query;
    std::string key;  // None is sent if it is empty.
    std::chrono::seconds timeout{30};
};

struct ClientReply {
    int status = 0;
    std::string body;
    bool is_from_reprise = false;
};

// Uses no proxy and follows no redirect. Nothing if no connection can be made. Throws std::runtime_error.
std::optional<ClientReply> send_get(const ClientRequest& request);

}  // namespace reprise::api
