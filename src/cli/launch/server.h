// What `reprise launch` asks a server. Functions throw an error that names the cause.
#pragma once

#include <cstdint>
#include <string>

#include "cli/launch/agents.h"
#include "cli/launch/invocation.h"

namespace reprise::cli::launch {

struct Server {
    std::string url;  // Without /v1.
    std::string key;  // Empty if none was given.
    bool may_be_behind_proxy = false;
};

// Where a server with these settings is reached, unless `url` says so.
Server server_at(const api::Settings& settings, const std::string& url);

enum class Health : std::uint8_t { absent, loading, ready };
// Sends no key, since another program may have the port.
Health health_of(const Server& server);

// Finds the model that the invocation means, and has the server load it: only then is its context's size known.
Model choose_model(const Server& server, const Invocation& invocation);

// The model that a server would have if it were started with these flags.
Model foresee_model(const Invocation& invocation);

}  // namespace reprise::cli::launch
