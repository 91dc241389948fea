// Images in a prompt. An image is text tokens around one tile or more, and a tile is prefilled as a whole.
//
// A tile's cells are negative tokens. The inner ones spell its digest, and the last says how many positions it takes,
// so the cache, on disk too, needs nothing but the tokens.
#pragma once

#include <array>
#include <cstring>
#include <functional>
#include <limits>
#include <map>
#include <memory>

#include "base/digest.h"
#include "types/token.h"

namespace reprise {

// With fewer, a tile could not spell enough of its digest.
inline constexpr int kMinTileCells = 6;

inline Tokens cells_of_tile(const Digest& digest, int cells, int positions) {
    std::array<std::uint32_t, 8> words{};
    std::memcpy(words.data(), digest.data(), std::min(digest.size(), sizeof words));
    Tokens tokens;
    for (int i = 0; i + 1 < cells; ++i)
        tokens.push_back(std::numeric_limits<Token>::min() + static_cast<Token>(words.at(i % words.size()) >> 2U));
    tokens.push_back(-positions);
    return tokens;
}

// For a tile's last cell.
inline int positions_of_tile(Token last) { return -last; }

// Identifies the first item of a token range: a text token, or the cells that spell a tile's digest.
using ItemKey = std::array<Token, 8>;

inline ItemKey key_of_first(TokenSpan tokens) {
    ItemKey key{};
    tokens = tokens.first(std::min(tokens.size(), key.size()));
    std::ranges::copy(tokens.first(whole_above(tokens, 1)), key.begin());
    return key;
}

// The input embeddings that the model gets in place of a tile's tokens.
struct EncodedTile {
    using Place = std::array<int, 4>;  // Position, row, column, depth; counted from the tile's first position.

    std::vector<float> rows;
    std::vector<Place> places;
    bool is_causal = true;  // Otherwise its cells all see each other, and must fit one micro-batch.
};

// Encoders, which are called only for tiles that the cache does not hold.
using Tiles = std::map<ItemKey, std::function<std::shared_ptr<const EncodedTile>()>>;

struct Image {
    Tokens tokens;
    Tiles tiles;
};

}  // namespace reprise
