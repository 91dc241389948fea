// The methods of Context that prefill image tiles.
#include <llama.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/context.h"
#include "engine/runtime.h"

namespace reprise::engine {
namespace {

int add_cell(llama_batch_ext* batch, int sequence, std::span<const float> row, EncodedTile::Place place, int first) {
    const int index = llama_batch_ext_add_embd(batch, sequence, {row.data(), 1, row.size()});
    if (index < 0) throw Error("the engine refused a part of an image");
    for (int& position : std::span(place).first(3)) position += first;
    llama_batch_ext_set_pos(batch, index, place.data());
    return index;
}

}  // namespace

Context::EncodedTiles Context::encode_tiles(const Feed& feed) {
    EncodedTiles tiles;
    for (int i = 0; i < count(feed.tokens); i = whole_above(feed.tokens, i + 1)) {
        if (!is_image_token(feed.tokens[i])) continue;
        require(feed.tiles != nullptr && !is_inner_image_token(feed.tokens.back()),
                "a tile that is cut, or has no image");
        try {
            tiles.push_back(feed.tiles->at(key_of_first(feed.tokens.subspan(i)))());
        } catch (const std::exception& error) {
            throw ImageFailure(feed.sequence, error.what());
        }
        if (!std::ranges::all_of(tiles.back()->rows, [](float value) { return std::isfinite(value); }))
            throw ImageFailure(feed.sequence, "an image's encoding is not finite; the projector may be damaged");
    }
    return tiles;
}

// Prefills a feed up to the end of its last tile, each tile in calls of its own. Returns the text after it.
TokenSpan Context::prefill_tiles(const Feed& feed, const EncodedTiles& tiles) {
    TokenSpan rest = feed.tokens;
    for (const auto& tile : tiles) {
        const auto text = static_cast<int>(std::ranges::find_if(rest, is_image_token) - rest.begin());
        if (text > 0) {
            const std::array before = {Feed{.sequence = feed.sequence, .tokens = rest.first(text)}};
            compute(before, false);
            follow(before);
        }
        const int end = whole_above(rest, text + 1);
        try {
            prefill_tile(feed.sequence, rest.first(end).subspan(text), *tile);
        } catch (...) {
            llama_set_causal_attn(handle_.get(), true);
            mark_failed();
            throw;
        }
        rest = rest.subspan(end);
    }
    return rest;
}

void Context::prefill_tile(int sequence, TokenSpan cells, const EncodedTile& tile) {
    require(!restoring_[sequence], "a tile for a sequence that is being restored");
    require(tile.places.size() == cells.size(), "a tile of another size");
    // libllama aborts on a non-causal batch that is longer than a micro-batch.
    require(tile.is_causal || count(cells) <= micro_batch_size(), "a tile that does not fit a micro-batch");
    const std::size_t width = tile.rows.size() / cells.size();
    positions_[sequence].add(length(sequence), {});
    const int first = position(sequence, length(sequence));
    llama_set_causal_attn(handle_.get(), tile.is_causal);
    for (int done = 0; done < count(cells); done += batch_size()) {
        const TokenSpan part = cells.subspan(done, std::min(batch_size(), count(cells) - done));
        int last = 0;
        for (int i = done; i < done + count(part); ++i) {
            last = add_cell(handle_.batch(), sequence, std::span(tile.rows).subspan(i * width, width), tile.places[i],
                            first);
        }
        llama_batch_ext_set_output_logits(handle_.batch(), last, true);
        handle_.submit();
        await_logits(std::array{last});
        if (head_) head_->follow(sequence, Tokens(part.size()), 0);  // An MTP head takes only tokens, so it gets 0s.
    }
    llama_set_causal_attn(handle_.get(), true);
    positions_[sequence].add(length(sequence), cells);
    ledger_.resize(sequence, length(sequence) + count(cells));
    rolled_back_[sequence] = false;
}

}  // namespace reprise::engine
