#pragma once

#include <algorithm>
#include <vector>

#include "types/media.h"

namespace reprise::engine {

// Maps a sequence's token counts to libllama's positions. Under M-RoPE a tile takes fewer positions than cells.
class Positions {
public:
    explicit Positions(TokenSpan tokens = {}) { add(0, tokens); }

    // Truncates the sequence to `length`, and appends `tokens`.
    void add(int length, TokenSpan tokens) {
        while (!tiles_.empty() && tiles_.back().end > length) tiles_.pop_back();
        for (auto next = tokens.begin(); (next = std::find_if(next, tokens.end(), is_image_token)) != tokens.end();) {
            const int start = static_cast<int>(next - tokens.begin());
            const int end = whole_above(tokens, start + 1);
            const int first = at(length + start);
            tiles_.push_back({.end = length + end, .first = first, .next = first + positions_of_tile(tokens[end - 1])});
            next = tokens.begin() + end;
        }
    }

    // The position of the token that follows the first `length`.
    int at(int length) const {
        const auto after = std::ranges::upper_bound(tiles_, length, {}, &Tile::end);
        return after == tiles_.begin() ? length : (after - 1)->next + (length - (after - 1)->end);
    }

    // Whether `last` can be the highest position in a sequence of that length.
    bool ends_with(int length, int last) const {
        const auto tile = std::ranges::find(tiles_, length, &Tile::end);
        return tile == tiles_.end() ? last + 1 == at(length) : tile->first <= last && last < tile->next;
    }

private:
    struct Tile {
        int end = 0;    // The sequence's length up to the tile's end.
        int first = 0;  // Its first position.
        int next = 0;   // The position after it.
    };

    std::vector<Tile> tiles_;
};

}  // namespace reprise::engine
