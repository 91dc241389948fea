#include "config/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace reprise::config {

double number(std::string_view text) {
    double value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size() || std::isnan(value)) {
        throw InvalidInput(fmt::format("must be a number, not '{}'", text));
    }
    return value;
}

int whole(std::string_view text, int lowest, int highest) {
    const double value = number(text);
    if (value != std::trunc(value) || value < lowest || value > highest) {
        throw InvalidInput(fmt::format("must be a whole number from {} to {}, not {}", lowest, highest, text));
    }
    return static_cast<int>(value);
}

double probability(Text text) {
    const double value = number(text);
    if (value < 0 || value > 1) throw InvalidInput(fmt::format("must be from 0 to 1, not {}", text));
    return value;
}

bool among(std::string_view text, std::initializer_list<std::string_view> words) {
    return std::ranges::count(words, text) > 0;
}

// Nothing for "auto".
std::optional<bool> on_or_off(Text text) {
    if (among(text, {"on", "true", "enabled", "1"})) return true;
    if (among(text, {"off", "false", "disabled", "0"})) return false;
    if (among(text, {"auto", "-1"})) return std::nullopt;
    throw InvalidInput(fmt::format("must be on, off or auto, not '{}'", text));
}

}  // namespace reprise::config
