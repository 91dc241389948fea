#pragma once

#include <string>
#include <string_view>

#include "base/text.h"

namespace reprise {

inline bool is_web_url(std::string_view text) { return text.starts_with("http://") || text.starts_with("https://"); }

struct UrlParts {
    std::string scheme;     // With "://".
    std::string authority;  // Any credentials, the host and the port.
    std::string target;     // The path and the query. It begins with a slash.
};

// Needs is_web_url(). A fragment is dropped.
inline UrlParts split_url(std::string_view url) {
    url = url.substr(0, url.find('#'));
    UrlParts parts;
    parts.scheme = take(url, url.find('/') + 2);
    parts.authority = take(url, url.find_first_of("/?"));
    parts.target = std::string(url.starts_with('/') ? "" : "/").append(url);
    return parts;
}

}  // namespace reprise
