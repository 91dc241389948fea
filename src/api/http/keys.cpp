#include "api/http/keys.h"

#include "base/text.h"

namespace reprise::api {

Keys::Keys(const std::vector<std::string>& keys) {
    for (const std::string& key : keys) digests_.insert(digest_of({key}));
}

std::optional<std::string> Keys::accept(const std::string& authorization, const std::string& api_key) const {
    // llama-server also takes a key without "Bearer".
    const std::string bearer(trim(std::string_view(authorization).substr(authorization.find(' ') + 1)));
    if (digests_.empty()) return authorization.empty() ? api_key : bearer;
    for (const std::string& key : {bearer, api_key}) {
        if (digests_.contains(digest_of({key}))) return key;
    }
    return std::nullopt;
}

}  // namespace reprise::api
