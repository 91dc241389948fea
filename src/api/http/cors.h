#pragma once

#include <map>
#include <optional>
#include <string>

#include "api/settings.h"

namespace reprise::api {

// The headers that tell a browser what a page from `origin` may do. A preflight comes with the headers that it asks
// for.
std::map<std::string, std::string> cors_headers(const CorsSettings& settings, const std::string& origin,
                                                const std::optional<std::string>& preflight);

}  // namespace reprise::api
