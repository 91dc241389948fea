#include "chat/json.h"

#include "base/errors.h"

namespace reprise {
namespace {

constexpr int kDeepest = 100;  // The template engine takes 128.

// The library's own depth callback makes long arrays quadratic.
void limit_depth(std::string_view text) {
    int depth = 0;
    bool quoted = false;
    for (std::size_t i = 0; i < text.size(); ++i) {
        const char c = text[i];
        if (c == '\\') {
            ++i;
        } else if (c == '"') {
            quoted = !quoted;
        } else if (!quoted && (c == ']' || c == '}')) {
            --depth;
        } else if (!quoted && (c == '[' || c == '{') && ++depth > kDeepest) {
            throw InvalidInput("the JSON is nested more than " + std::to_string(kDeepest) + " levels deep");
        }
    }
}

}  // namespace

Json parse_json(std::string_view text) {
    limit_depth(text);
    try {
        return Json::parse(text);
    } catch (const Json::exception& error) {
        constexpr std::size_t kLongestReason = 300;  // It quotes the input.
        throw InvalidInput("invalid JSON: " + std::string(error.what()).substr(0, kLongestReason));
    }
}

std::string to_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace reprise
