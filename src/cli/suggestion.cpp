#include "cli/suggestion.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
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

}  // namespace

std::string closest(std::string_view word, std::span<const std::string> candidates) {
    constexpr std::size_t kCharactersForEachSlip = 3;
    constexpr std::size_t kMostSlips = 3;
    const std::string typed = plain_spelling(word);
    const std::size_t allowed = std::min(typed.size() / kCharactersForEachSlip, kMostSlips);
    // A cost is twice the slips, so that a start can rank between none and one.
    std::size_t least = (2 * allowed) + 1;
    std::string best;
    for (const std::string& candidate : candidates) {
        const std::string plain = plain_spelling(candidate);
        const bool is_start = plain != typed && plain.starts_with(typed);
        const std::size_t cost = is_start ? 1 : 2 * slips_between(typed, plain);
        if (cost >= least) continue;
        least = cost;
        best = candidate;
    }
    return best;
}

std::string suggesting(std::string_view meant, std::string_view otherwise) {
    return meant.empty() ? fmt::format(" ({})", otherwise) : fmt::format(": did you mean {}?", meant);
}

}  // namespace reprise::cli
