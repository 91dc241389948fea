#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/digest.h"

namespace reprise::api {

// The server's API keys. With none, it is open to all. Thread-safe.
class Keys {
public:
    explicit Keys(const std::vector<std::string>& keys);

    // Returns the key from a request's two headers, or nothing if it must be refused. Without keys, any is accepted.
    std::optional<std::string> accept(const std::string& authorization, const std::string& api_key) const;
    bool is_open() const { return digests_.empty(); }

private:
    std::set<Digest> digests_;  // Keys are compared as digests, so timing reveals nothing about them.
};

}  // namespace reprise::api
