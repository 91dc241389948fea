// Notices a reply that says the same thing over and over.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace reprise::explain {

struct Loop {
    std::size_t characters = 0;  // The length of the text that is repeated.
    std::size_t repeats = 0;
};

// Only this much of a reply's end matters to find_loop().
inline constexpr std::size_t kBytesForLoops = std::size_t{32} << 10U;

// Returns the loop in which the reply ends. Only exact repeats count, so lists and tables that advance are none.
std::optional<Loop> find_loop(std::string_view reply);

// The settings of a request that bear on a loop.
struct LoopSettings {
    bool is_greedy = false;
    bool has_dry_penalty = false;
    bool has_limit = false;
};

// Says what the user can change.
std::string advice_on_loop(const LoopSettings& settings);

}  // namespace reprise::explain
