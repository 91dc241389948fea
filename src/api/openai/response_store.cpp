#include "api/openai/response_store.h"

#include <ranges>

#include "base/digest.h"

namespace reprise::api {

void ResponseStore::keep(std::string_view kind, const Json& value) {
    texts_.put(digest_of({kind, client_, value.at("id").get<std::string>()}), to_text(value),
               writes_to_disk_ ? values_ : nullptr);
}

std::optional<Json> ResponseStore::find(std::string_view kind, const std::string& id) {
    const auto text = texts_.find(digest_of({kind, client_, id}), values_);
    if (!text) return std::nullopt;
    return Json::parse(*text);
}

void ResponseStore::put(const Json& response, const std::string& previous, Json input) {
    for (const Json& item : response.at("output")) {
        keep("item", item);
        input.push_back(item);
    }
    keep("response", {{"id", response.at("id")}, {"previous", previous}, {"items", std::move(input)}});
}

std::optional<Json> ResponseStore::history(std::string id) {
    std::vector<Json> chain;
    while (!id.empty()) {
        std::optional<Json> entry = find("response", id);
        if (!entry) return std::nullopt;
        id = entry->at("previous");
        chain.push_back(std::move(entry->at("items")));
    }
    Json items = Json::array();
    for (const Json& part : std::views::reverse(chain)) items.insert(items.end(), part.begin(), part.end());
    return items;
}

std::optional<Json> ResponseStore::item(const std::string& id) { return find("item", id); }

}  // namespace reprise::api
