#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace reprise {

inline constexpr std::string_view kBlanks = " \t\r\n";

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// The length of the longest end of `text` that could grow into `marker`.
std::size_t partial_match(std::string_view text, std::string_view marker);

// The number of bytes at the end of `text` that begin a UTF-8 character without finishing it.
std::size_t unfinished_character(std::string_view text);

// The parts between separators, without the empty ones.
std::vector<std::string> split(std::string_view text, char separator);

std::string_view trim_left(std::string_view text);
std::string_view trim_right(std::string_view text);

}  // namespace reprise
