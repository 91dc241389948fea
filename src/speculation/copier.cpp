#include "speculation/copier.h"

#include <cstdint>
#include <utility>

namespace reprise::speculation {
namespace {

constexpr std::array<int, kGrades> kMatchOfGrade = {3, 4, 5, 7, 10, 16, 28, 48};
constexpr int kMinMatch = kMatchOfGrade.front();
constexpr int kLongestMatch = 256;
constexpr int kMaxCandidates = 64;
constexpr unsigned kHashBits = 16;

std::size_t hash_before(TokenSpan text, int position) {
    std::uint32_t hash = 0;
    for (const Token token : text.first(position).last(kMinMatch))
        hash = (hash + static_cast<std::uint32_t>(token)) * 2654435761U;
    return hash >> (32 - kHashBits);
}

int match_before(TokenSpan text, int position) {
    int length = 0;
    while (length < std::min(position, kLongestMatch) && text[position - 1 - length] == text[count(text) - 1 - length])
        ++length;
    return length;
}

int grade_of(int match) {
    return static_cast<int>(std::ranges::upper_bound(kMatchOfGrade, match) - kMatchOfGrade.begin()) - 1;
}

}  // namespace

void Copier::index(TokenSpan text) {
    latest_.resize(std::size_t{1} << kHashBits);
    earlier_.resize(std::max(count(earlier_), kMinMatch));
    for (int position = count(earlier_); position < count(text); ++position)
        earlier_.push_back(std::exchange(latest_[hash_before(text, position)], position));
}

Guess Copier::guess(TokenSpan text, int size) {
    if (count(text) <= kMinMatch) return {};
    index(text);
    // In repetitive text the source that is being copied may be far down its chain.
    int source = count(text) - distance_;
    int match = distance_ > 0 ? match_before(text, source) : 0;
    int candidate = latest_[hash_before(text, count(text))];
    for (int tried = 0; candidate > 0 && tried < kMaxCandidates; ++tried, candidate = earlier_[candidate]) {
        if (const int length = match_before(text, candidate); length > match) {
            match = length;
            source = candidate;
        }
    }
    if (match < kMinMatch) return {};

    distance_ = count(text) - source;
    Guess guess;
    for (int i = 0; i < size; ++i) {
        const Token token = i < distance_ ? text[source + i] : guess.tokens[i - distance_];
        if (is_image_token(token)) break;
        guess.tokens.push_back(token);
        guess.grades.push_back(grade_of(match + i));
    }
    return guess;
}

}  // namespace reprise::speculation
