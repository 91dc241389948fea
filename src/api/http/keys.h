// Who may call the server.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/digest.h"

namespace reprise::api {

// The server's API keys. With none, it is open to all. Threads may share it.
class Keys {
public:
    explicit Keys(const std::vector<std::string>& keys);

    // The key that a request goes by, given its two headers, or nothing if it must be refused.
    // An open server takes whichever there is, even an empty one.
    std::optional<std::string> accept(const std::string& authorization, const std::string& api_key) const;
    bool is_open() const { return digests_.empty(); }

private:
    std::set<Digest> digests_;  // The time that comparing them takes says nothing about a key.
};

}  // namespace reprise::api
