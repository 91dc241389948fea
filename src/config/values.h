// Readers of options' values. They throw InvalidInput, which says what is wrong but not where.
#pragma once

#include <initializer_list>
#include <limits>
#include <optional>
#include <string>

#include "base/errors.h"
#include "base/text.h"

namespace reprise::config {

using Text = const std::string&;

inline constexpr int kAny = std::numeric_limits<int>::max() / 2;

double number(std::string_view text);
int whole(std::string_view text, int lowest, int highest = kAny);
// Neither infinite nor beyond a float.
float finite(std::string_view text);
float not_negative(Text text);
double probability(Text text);
bool among(std::string_view text, std::initializer_list<std::string_view> words);
// The index of `text` among `words`.
int choice(Text text, std::initializer_list<std::string_view> words);
// Separated by commas. Blank items are left out.
std::vector<std::string> list_of(Text text);
std::string lower_case(std::string text);
bool yes_or_no(Text text);
// Nothing for "auto".
std::optional<bool> on_or_off(Text text);

}  // namespace reprise::config
