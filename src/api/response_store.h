#pragma once

#include <optional>
#include <string>

#include "base/shelf.h"
#include "chat/json.h"

namespace reprise::api {

// Keeps recent responses for `previous_response_id`, each for the client that made it. Threads may share it.
class ResponseStore {
public:
    using Recent = ShelvedLru<TextCodec>;
    static constexpr std::size_t kBudget = std::size_t{256} << 20U;

    // `recent` is the server's, for all models. The shelf, which may be null, is that of the request's model.
    ResponseStore(Recent& recent, Shelf* shelf) : texts_(recent), shelf_(shelf) {}

    // `input` is only what the request added to `previous`, which is an id or empty.
    void put(const Digest& client, const Json& response, const std::string& previous, Json input);

    // The items of a response and of all before it. Nothing if any is missing.
    std::optional<Json> history(const Digest& client, std::string id);
    // An item of some response's output.
    std::optional<Json> item(const Digest& client, const std::string& id);

private:
    std::optional<Json> find(std::string_view kind, const Digest& client, const std::string& id);
    void keep(std::string_view kind, const Digest& client, const Json& value);

    Recent& texts_;
    Shelf* shelf_;
};

}  // namespace reprise::api
