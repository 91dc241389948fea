// Who may call the server, and whose a request is.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/scope.h"

namespace reprise::api {

// The server's API keys. With none, it is open to all. Threads may share it.
class Keys {
public:
    explicit Keys(const std::vector<std::string>& keys);

    // The key that a request goes by, given its two headers, or nothing if it must be refused.
    // An open server takes whichever there is, even an empty one.
    std::optional<std::string> accept(const std::string& authorization, const std::string& api_key) const;
    // An open server ignores the key here: its clients make keys up, and would lose the prefixes that they share.
    Scope scope_of(const std::string& accepted, const std::string& salt) const;

private:
    std::set<Digest> digests_;  // The time that comparing them takes says nothing about a key.
};

}  // namespace reprise::api
