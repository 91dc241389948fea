#include "engine/long_runs.h"

#include <cstdint>

namespace reprise::engine {
namespace {

// The limit is in characters. Each takes about 320 bytes of stack, and a regex match can span two runs.
constexpr int kLongestRun = 8192;

enum class Kind : std::uint8_t { letter, digit, other };

Kind kind_of(char c) {
    if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) return Kind::letter;
    return c >= '0' && c <= '9' ? Kind::digit : Kind::other;
}

}  // namespace

std::vector<std::string_view> cut_long_runs(std::string_view text) {
    std::vector<std::string_view> parts;
    std::size_t part = 0;
    std::size_t middle = 0;  // A cut here is far from any control token that borders the run.
    Kind kind = Kind::other;
    int run = 0;
    for (std::size_t i = 0; i < text.size(); ++i) {
        const auto byte = static_cast<unsigned char>(text[i]);
        if ((byte & 0xC0U) == 0x80U) continue;  // Inside a character.
        // Beyond ASCII, a character may be of any kind.
        if (byte < 0x80U && kind_of(text[i]) != kind) {
            kind = kind_of(text[i]);
            run = 0;
        }
        if (run == kLongestRun) {
            parts.push_back(text.substr(part, middle - part));
            part = middle;
            run = kLongestRun / 2;
        }
        if (run++ == kLongestRun / 2) middle = i;
    }
    parts.push_back(text.substr(part));
    return parts;
}

}  // namespace reprise::engine
