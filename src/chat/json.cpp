#include "chat/json.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"

namespace reprise {
namespace {

constexpr std::size_t kDeepest = 100;  // The template engine takes 128.
constexpr int kMostKeys = 10000;       // Ordered keys take quadratic time.

// The place of the quote that closes the string at `start`, or the end of the text.
std::size_t string_end(std::string_view text, std::size_t start) {
    for (std::size_t end = start; (end = text.find('"', end + 1)) != std::string_view::npos;) {
        const std::size_t backslashes = end - 1 - text.find_last_not_of('\\', end - 1);
        if (backslashes % 2 == 0) return end;
    }
    return text.size();
}

// The library's own callback would do this too, but makes long arrays quadratic.
void limit_structure(std::string_view text) {
    std::vector<int> keys = {0};  // For each open container, and the top level.
    for (std::size_t i = 0; i < text.size(); ++i) {
        const char c = text[i];
        if (c == '"') i = string_end(text, i);
        if (c == '[' || c == '{') keys.push_back(0);
        if ((c == ']' || c == '}') && keys.size() > 1) keys.pop_back();
        if (keys.size() > kDeepest + 1) {
            throw InvalidInput("the JSON is nested more than " + std::to_string(kDeepest) + " levels deep");
        }
        if (c == ':' && ++keys.back() > kMostKeys) {
            throw InvalidInput("a JSON object has more than " + std::to_string(kMostKeys) + " keys");
        }
    }
}

}  // namespace

Json parse_json(std::string_view text) {
    limit_structure(text);
    try {
        return Json::parse(text);
    } catch (const Json::exception& error) {
        constexpr std::size_t kLongestReason = 300;  // It quotes the input.
        throw InvalidInput("invalid JSON: " + std::string(error.what()).substr(0, kLongestReason));
    }
}

std::optional<Json> try_parse_json(std::string_view text) {
    try {
        return parse_json(text);
    } catch (const InvalidInput&) {
        return std::nullopt;
    }
}

std::string as_sent(const std::string& text) { return Json::parse(to_text(text)); }

std::string canonical_text(const Json& value) {  // NOLINT(misc-no-recursion): parsing has limited the depth
    constexpr double kLargestExact = 9e15;
    const double number = value.is_number_float() ? value.get<double>() : NAN;
    if (number == std::trunc(number) && std::abs(number) < kLargestExact) return std::to_string(std::llround(number));
    if (!value.is_structured()) return to_text(value);
    std::vector<std::string> members;
    for (const auto& [key, item] : value.items()) members.push_back(to_text(key) + ":" + canonical_text(item) + ",");
    std::ranges::sort(members);
    std::string text = value.is_array() ? "[" : "{";
    for (const std::string& entry : members) text += entry;
    return text + "}";
}

std::string to_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace reprise
