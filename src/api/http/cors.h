#pragma once

#include <map>
#include <optional>
#include <string>

#include "api/settings.h"

namespace reprise::api {

// The CORS headers for a page from `origin`. A preflight also passes the headers that it asks for.
std::map<std::string, std::string> cors_headers(const CorsSettings& settings, const std::string& origin,
                                                const std::optional<std::string>& preflight);

}  // namespace reprise::api
