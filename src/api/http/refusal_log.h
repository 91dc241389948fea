#pragma once

#include <set>
#include <string>
#include <string_view>

#include "api/http/route_hints.h"
#include "api/settings.h"
#include "base/mutex.h"
#include "base/stopwatch.h"

namespace reprise::api {

// Logs requests that are refused, or that match no route. A path may hold a key or a user's text, so only its plain
// words are shown. Scanners and clients that poll ask for unknown routes without end, so few of those are logged.
// Thread-safe.
class RefusalLog {
public:
    // The settings are not owned, and must outlive it.
    explicit RefusalLog(const Settings& settings) : settings_(settings) {}

    // Call it before any request.
    void set_routes(std::vector<Route> routes) { hints_ = {settings_.prefix, std::move(routes)}; }

    void note_refusal(std::string_view method, std::string_view path, std::string_view reason);
    // Returns the hint, which is for the client too.
    RouteHint note_unknown_route(std::string_view method, std::string_view path);

private:
    std::string without_secrets(std::string_view path) const;
    // Whether a line about an unknown route is to be logged.
    bool is_news(const std::string& line);

    const Settings& settings_;
    RouteHints hints_;
    Mutex mutex_;
    Stopwatch period_ GUARDED_BY(mutex_);
    std::set<std::string> logged_ GUARDED_BY(mutex_);  // In this period.
};

}  // namespace reprise::api
