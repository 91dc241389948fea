#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace reprise {

// Keys keep their order, since the prompt depends on it.
using Json = nlohmann::ordered_json;

// Throws InvalidInput, also on nesting that would overflow the stack later, and on huge objects.
Json parse_json(std::string_view text);
std::optional<Json> try_parse_json(std::string_view text);

// Bytes that are not UTF-8 become U+FFFD.
std::string to_text(const Json& value);
// A string as a client receives it.
std::string as_sent(const std::string& text);
// The same for all spellings of a value: keys are sorted, and 1.0 is 1.
std::string canonical_text(const Json& value);

}  // namespace reprise
