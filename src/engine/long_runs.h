#pragma once

#include <string_view>
#include <vector>

namespace reprise::engine {

// Cuts a text inside every very long run of letters, of digits, or of blanks and punctuation. There is always a part.
//
// libllama finds words for some tokenizers with std::regex. Unless it was built with a very recent libstdc++, that
// recurses for each character of a match, and overflows the stack on such runs.
std::vector<std::string_view> cut_long_runs(std::string_view text);

}  // namespace reprise::engine
