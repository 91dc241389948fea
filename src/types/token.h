#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace reprise {

// One item of a prompt, which takes one cell of the context. Negative ones are the cells of tiles (media.h).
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

// A tile's last cell is negative and at least this. Its other cells are lower.
inline constexpr Token kLowestTileEnd = -0x4000'0000;

inline bool is_image_token(Token token) { return token < 0; }
inline bool is_inner_image_token(Token token) { return token < kLowestTileEnd; }

// A prompt is never cut inside a tile. These round a length down or up to a tile boundary.
inline int whole_below(TokenSpan tokens, int length) {
    while (length > 0 && is_inner_image_token(tokens[length - 1])) --length;
    return length;
}

inline int whole_above(TokenSpan tokens, int length) {
    while (length > 0 && length < count(tokens) && is_inner_image_token(tokens[length - 1])) ++length;
    return length;
}

// The length of the common prefix, rounded down to a tile boundary.
inline int common_prefix(TokenSpan a, TokenSpan b) {
    return whole_below(a, static_cast<int>(std::ranges::mismatch(a, b).in1 - a.begin()));
}

}  // namespace reprise
