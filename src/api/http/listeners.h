#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "api/settings.h"

namespace httplib {
class Server;
}

namespace reprise::api {

// One httplib server for each address, with or without TLS, each with its own accept thread and pool.
class Listeners {
public:
    // `prepare` adds the routes to a server. Throws InvalidInput if an address cannot be bound.
    Listeners(const Settings& settings, const std::function<void(httplib::Server&)>& prepare);
    // Waits for the connections' threads.
    ~Listeners();

    std::vector<std::string> addresses() const;

private:
    class Listener;
    std::vector<std::unique_ptr<Listener>> listeners_;
};

}  // namespace reprise::api
