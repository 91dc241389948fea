#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace reprise {

// Keys keep their order, since the prompt depends on it.
using Json = nlohmann::ordered_json;

// Throws InvalidInput, also on nesting that would overflow the stack later, and on huge objects.
Json parse_json(std::string_view text);

// Bytes that are not UTF-8 become U+FFFD.
std::string to_text(const Json& value);

}  // namespace reprise
