#include "cli/suggestion.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <vector>

#include "base/text.h"

namespace reprise::cli {
namespace {

std::string plain_spelling(std::string_view word) {
    std::string plain = lower_case(std::string(word));
    std::ranges::replace(plain, '_', '-');
    return plain.erase(0, plain.find_first_not_of('-'));
}

// A slip adds, drops or replaces a character, or swaps two neighbours.
std::size_t slips_between(std::string_view one, std::string_view other) {
    std::vector<std::size_t> row(other.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    std::vector<std::size_t> above = row;
    std::vector<std::size_t> two_above = row;
    for (std::size_t i = 1; i <= one.size(); ++i) {
        two_above.swap(above);
        above.swap(row);
        row[0] = i;
        for (std::size_t j = 1; j <= other.size(); ++j) {
            row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (one[i - 1] == other[j - 1] ? 0 : 1)});
            if (i > 1 && j > 1 && one[i - 1] == other[j - 2] && one[i - 2] == other[j - 1])
                row[j] = std::min(row[j], two_above[j - 2] + 1);
        }
    }
    return row.back();
}

// The word itself is best. Then come a candidate that starts with it, one that a few slips lead to, and one that has it
// inside. Nothing if the two are too far apart.
std::optional<std::size_t> rank_of(std::string_view typed, std::string_view candidate) {
    constexpr std::size_t kCharactersForEachSlip = 3;
    constexpr std::size_t kMostSlips = 3;
    const std::size_t allowed = std::min(typed.size() / kCharactersForEachSlip, kMostSlips);
    if (candidate == typed) return 0;
    if (allowed == 0) return std::nullopt;
    if (candidate.starts_with(typed)) return 1;
    if (const std::size_t slips = slips_between(typed, candidate); slips <= allowed) return 1 + slips;
    return contains(candidate, typed) ? std::optional(2 + kMostSlips) : std::nullopt;
}

}  // namespace

std::string closest(std::string_view word, std::span<const std::string> candidates) {
    const std::string typed = plain_spelling(word);
    std::size_t least = SIZE_MAX;
    std::string best;
    for (const std::string& candidate : candidates) {
        const std::size_t rank = rank_of(typed, plain_spelling(candidate)).value_or(SIZE_MAX);
        if (rank >= least) continue;
        least = rank;
        best = candidate;
    }
    return best;
}

std::string suggesting(std::string_view meant, std::string_view otherwise) {
    return meant.empty() ? fmt::format(" ({})", otherwise) : fmt::format(": did you mean {}?", meant);
}

}  // namespace reprise::cli
