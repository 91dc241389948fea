// Takes an exchange's events to its client, whole or as server-sent events.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "api/dialect.h"

namespace reprise::api {

struct Connection {
    std::function<bool()> is_open;
    std::function<bool(const std::string&)> write;  // Only for a stream.
};

// Returns nothing if the client has left. Throws if a reply fails.
std::optional<Json> collect(Exchange& exchange, const Connection& connection);

// Returns whether the client stayed to the end. There are heartbeats if their interval is positive.
bool stream(Exchange& exchange, const Connection& connection, double heartbeat_seconds);

}  // namespace reprise::api
