// Guesses what a mistyped word was meant to be.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace reprise::cli {

// The candidate that differs from the word by the fewest slips of the finger, or that the word is a part of. Letter
// case, leading dashes, and _ for - do not count. Empty if none is close.
std::string closest(std::string_view word, std::span<const std::string> candidates);

// The end of an error's message: ": did you mean MEANT?", or " (OTHERWISE)" if `meant` is empty.
std::string suggesting(std::string_view meant, std::string_view otherwise);

}  // namespace reprise::cli
