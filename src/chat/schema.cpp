#include "chat/schema.h"

namespace reprise::chat {
namespace {

// References can form cycles.
constexpr int kMaxSteps = 64;

const Json& nothing() {
    static const Json kNull;
    return kNull;
}

}  // namespace

const Json& member(const Json& json, std::string_view name) {
    const auto found = json.find(name);
    return found == json.end() ? nothing() : *found;
}

const Json& resolve(const Json& schema, const Json& root) {
    const Json* at = &schema;
    for (int step = 0; step < kMaxSteps; ++step) {
        const Json& reference = member(*at, "$ref");
        if (!reference.is_string()) return *at;
        try {
            at = &root.at(Json::json_pointer(reference.get<std::string>().erase(0, 1)));
        } catch (const Json::exception&) {
            break;
        }
    }
    return nothing();
}

Types types_in(const Json& schema, const Json& root) {
    Types types;
    std::vector<const Json*> open = {&schema};
    for (int step = 0; step < kMaxSteps && !open.empty(); ++step) {
        const Json& next = resolve(*open.back(), root);
        open.pop_back();
        // A value that is no array is iterated as its own only item, and null has none.
        for (const Json& type : member(next, "type")) {
            if (type.is_string()) types.insert(type == "integer" ? "number" : type.get<std::string>());
        }
        for (const Json& value : member(next, "enum")) types.insert(value.type_name());
        if (next.contains("const")) types.insert(next["const"].type_name());
        for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
            for (const Json& branch : member(next, keyword)) open.push_back(&branch);
        }
    }
    return types;
}

}  // namespace reprise::chat
