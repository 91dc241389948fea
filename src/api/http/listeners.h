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

// One of the library's servers for each address, with or without TLS, and on threads of its own.
class Listeners {
public:
    // `prepare` gives a server its routes. Throws InvalidInput if an address cannot be had.
    Listeners(const Settings& settings, const std::function<void(httplib::Server&)>& prepare);
    // Waits for the connections' threads.
    ~Listeners();

    std::vector<std::string> addresses() const;

private:
    class Listener;
    std::vector<std::unique_ptr<Listener>> listeners_;
};

}  // namespace reprise::api
