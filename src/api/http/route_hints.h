// Guesses what a client meant by a route that does not exist. Mostly its base URL is wrong.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace reprise::api {

struct Route {
    std::string method;
    std::string path;  // Without the prefix, and as in Router::Paths.
};

struct RouteHint {
    std::string advice;  // Empty if there is no guess.
    std::string meant;   // The route's path without the prefix, if the guess is of one route.
};

class RouteHints {
public:
    RouteHints() = default;
    RouteHints(std::string prefix, std::vector<Route> routes);

    // Whether the path is that of a route, by any method.
    bool knows(std::string_view path) const;
    // The advice may quote parts of the path.
    RouteHint hint_for(std::string_view method, std::string_view path) const;

private:
    RouteHint nearest_route(std::string_view method, std::string_view path) const;

    std::string prefix_;
    std::vector<Route> routes_;
};

}  // namespace reprise::api
