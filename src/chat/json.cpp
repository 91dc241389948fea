#include "chat/json.h"

#include "base/errors.h"

namespace reprise {
namespace {

constexpr std::size_t kDeepest = 100;  // The template engine takes 128.
constexpr int kMostKeys = 10000;       // Ordered keys take quadratic time.

// The library's own callback would do this too, but makes long arrays quadratic.
void limit_structure(std::string_view text) {
    std::vector<int> keys = {0};  // For each open container, and the top level.
    bool quoted = false;
    for (std::size_t i = 0; i < text.size(); ++i) {
        const char c = text[i];
        if (c == '\\') ++i;
        if (c == '"') quoted = !quoted;
        if (quoted) continue;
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

std::string to_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace reprise
