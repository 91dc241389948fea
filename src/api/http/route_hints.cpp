#include "api/http/route_hints.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "base/text.h"

namespace reprise::api {
namespace {

using Segments = std::span<const std::string>;

std::string as_path(Segments segments) { return fmt::format("/{}", fmt::join(segments, "/")); }

// Base URLs differ in whether they end in one of these.
bool is_root_of_api(std::string_view segment) { return segment == "v1" || segment == "api"; }

// What turns one path into another, between the segments that they share at both ends.
struct PathEdit {
    std::vector<std::string> extra;
    std::vector<std::string> missing;
    bool follows_root = false;  // The paths agree up to an API's root, and differ only after it.

    PathEdit(Segments sent, Segments right) {
        while (!sent.empty() && !right.empty() && sent.back() == right.back()) {
            sent = sent.first(sent.size() - 1);
            right = right.first(right.size() - 1);
        }
        while (!sent.empty() && !right.empty() && sent.front() == right.front()) {
            follows_root = is_root_of_api(sent.front());
            sent = sent.subspan(1);
            right = right.subspan(1);
        }
        extra.assign(sent.begin(), sent.end());
        missing.assign(right.begin(), right.end());
    }

    std::size_t size() const { return extra.size() + missing.size(); }

    std::string advice() const {
        if (missing.empty()) return fmt::format("Remove {} from the client's base URL.", as_path(extra));
        if (extra.empty()) return fmt::format("Add {} to the client's base URL.", as_path(missing));
        return fmt::format("Replace {} with {} in the client's base URL.", as_path(extra), as_path(missing));
    }
};

// A base URL may hold a whole route, but /v1/threads/ID/messages belongs to an API that the server lacks.
bool is_of_another_api(const PathEdit& edit, const std::vector<Route>& routes) {
    const auto begins_route = [&](const Route& route) { return contains(route.path, as_path(edit.extra)); };
    return edit.follows_root && !edit.extra.empty() && std::ranges::none_of(routes, begins_route);
}

// The length of the part of a route's path before its parameter.
std::size_t fixed_part(const Route& route) { return std::min(route.path.find_first_of(":("), route.path.size()); }

}  // namespace

RouteHints::RouteHints(std::string prefix, std::vector<Route> routes)
    : prefix_(std::move(prefix)), routes_(std::move(routes)) {}

bool RouteHints::knows(std::string_view path) const {
    if (!path.starts_with(prefix_)) return false;
    path.remove_prefix(prefix_.size());
    return std::ranges::any_of(routes_, [&](const Route& route) {
        const std::size_t fixed = fixed_part(route);
        return fixed < route.path.size() ? path.starts_with(route.path.substr(0, fixed)) : path == route.path;
    });
}

RouteHint RouteHints::hint_for(std::string_view method, std::string_view path) const {
    if (method == "HEAD") method = "GET";
    for (const Route& route : routes_) {
        if (path == prefix_ + route.path && method != route.method)
            return {.advice = fmt::format("That route takes {}.", route.method), .meant = route.path};
    }
    RouteHint hint = nearest_route(method, path);
    if (!hint.advice.empty()) return hint;
    const std::string plain = as_path(split(path, '/'));
    if (!prefix_.empty() && !(plain + "/").starts_with(prefix_ + "/"))
        return {.advice = fmt::format("Every route begins with {}, which --api-prefix sets.", prefix_)};
    if (plain == prefix_ + "/v1" || (method == "POST" && plain == as_path(split(prefix_, '/'))))
        return {.advice = fmt::format("That is only the base URL of routes such as {}/v1/chat/completions.", prefix_)};
    return {};
}

// Of the routes whose names the path ends in, this takes the one with the longest name, and then the smallest edit.
RouteHint RouteHints::nearest_route(std::string_view method, std::string_view path) const {
    const std::vector<std::string> sent = split(path, '/');
    const Route* best = nullptr;
    std::optional<PathEdit> best_edit;
    std::size_t best_name = 0;
    for (const Route& route : routes_) {
        std::vector<std::string> name = split(route.path, '/');
        if (is_root_of_api(name.front())) name.erase(name.begin());
        if (route.method != method || !as_path(sent).ends_with(as_path(name))) continue;
        PathEdit edit(sent, split(prefix_ + route.path, '/'));
        if (best_edit && std::pair(name.size(), best_edit->size()) <= std::pair(best_name, edit.size())) continue;
        best = &route;
        best_edit = std::move(edit);
        best_name = name.size();
    }
    if (!best_edit || is_of_another_api(*best_edit, routes_)) return {};

    std::string advice = fmt::format("Did you mean {}{}?", prefix_, best->path);
    if (best_edit->size() > 0) {
        advice += " " + best_edit->advice();
    } else if (contains(path, "//")) {
        advice += " Remove the slash at the end of the client's base URL.";
    }
    if (!prefix_.empty() && !contains(as_path(sent) + "/", prefix_ + "/"))
        advice += fmt::format(" The server has --api-prefix {}.", prefix_);
    return {.advice = std::move(advice), .meant = best->path};
}

}  // namespace reprise::api
