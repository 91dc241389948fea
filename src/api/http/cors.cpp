#include "api/http/cors.h"

#include <fmt/format.h>

#include <algorithm>

namespace reprise::api {
namespace {

// Whether a page from `origin` comes from the machine that its browser runs on.
bool is_local(const std::string& origin) {
    for (const char* scheme : {"http", "https"}) {
        for (const char* host : {"localhost", "127.0.0.1", "[::1]"}) {
            const std::string site = fmt::format("{}://{}", scheme, host);
            if (origin == site || origin.starts_with(site + ':')) return true;
        }
    }
    return false;
}

// Empty if it is not allowed. Browsers take no wildcard together with credentials.
std::string allowed_origin(const CorsSettings& settings, const std::string& origin) {
    const auto lists = [&](const std::string& name) { return std::ranges::count(settings.origins, name) > 0; };
    if (lists("*")) return settings.credentials && !origin.empty() ? origin : "*";
    return lists(origin) || (lists("localhost") && is_local(origin)) ? origin : "";
}

}  // namespace

std::map<std::string, std::string> cors_headers(const CorsSettings& settings, const std::string& origin,
                                                const std::optional<std::string>& preflight) {
    std::map<std::string, std::string> headers = {{"Vary", "Origin"}};
    const std::string allowed = allowed_origin(settings, origin);
    if (allowed.empty()) return headers;
    headers["Access-Control-Allow-Origin"] = allowed;
    if (settings.credentials && allowed != "*") headers["Access-Control-Allow-Credentials"] = "true";
    if (!preflight) return headers;
    headers["Access-Control-Allow-Methods"] = settings.methods;
    // The wildcard would not cover Authorization.
    headers["Access-Control-Allow-Headers"] =
        settings.headers == "*" && !preflight->empty() ? *preflight : settings.headers;
    return headers;
}

}  // namespace reprise::api
