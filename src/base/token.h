#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace reprise {

// One item of a prompt. Only the engine gives it a meaning; negative values are kept free for media.
using Token = std::int32_t;
using Tokens = std::vector<Token>;
using TokenSpan = std::span<const Token>;

// Lengths and positions are ints throughout, as in the engine.
template <class Range>
int count(const Range& range) {
    return static_cast<int>(std::size(range));
}

inline std::string_view bytes_of(TokenSpan tokens) {
    return {reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes()};
}

inline int common_prefix(TokenSpan a, TokenSpan b) {
    return static_cast<int>(std::ranges::mismatch(a, b).in1 - a.begin());
}

}  // namespace reprise
