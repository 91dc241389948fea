#include "api/schema_limits.h"

#include <fmt/format.h>

#include <vector>

namespace reprise::api {
namespace {

constexpr std::size_t kMaxValues = 50'000;
constexpr std::size_t kMaxTextBytes = std::size_t{1} << 20U;
constexpr std::size_t kMaxReferences = 1000;

}  // namespace

const Json& limited_schema(const Field& field) {
    std::size_t values = 0;
    std::size_t bytes = 0;
    std::size_t references = 0;
    for (std::vector<const Json*> open = {&field.object()}; !open.empty();) {
        const Json& next = *open.back();
        open.pop_back();
        if (next.is_string()) bytes += next.get_ref<const std::string&>().size();
        if (!next.is_structured()) continue;
        values += next.size();
        if (values > kMaxValues) field.reject(fmt::format("is a schema of more than {} values", kMaxValues));
        for (const Json& part : next) open.push_back(&part);
        if (!next.is_object()) continue;
        for (const auto& member : next.get_ref<const Json::object_t&>()) bytes += member.first.size();
        references += next.count("$ref");
    }
    if (bytes > kMaxTextBytes)
        field.reject(fmt::format("is a schema with more than {} MiB of text", kMaxTextBytes >> 20U));
    if (references > kMaxReferences) field.reject(fmt::format("is a schema with more than {} $ref", kMaxReferences));
    return field.object();
}

}  // namespace reprise::api
