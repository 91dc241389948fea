// Numbers in text, whatever the locale.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace reprise {

// Parses the number at the start of the text, if there is one.
template <class Number>
std::optional<Number> leading_number(std::string_view text) {
    Number number{};
    if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) return std::nullopt;
    return number;
}

// Parses a number, which must be the whole text.
template <class Number>
std::optional<Number> as_number(std::string_view text) {
    Number number{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
    return number;
}

// Apple's C++ library has no from_chars for real numbers before macOS 26.
template <>
std::optional<double> as_number<double>(std::string_view text);

}  // namespace reprise
