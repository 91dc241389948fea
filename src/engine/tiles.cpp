// The operations of Context that read images.
#include <llama.h>

#include <array>

#include "engine/context.h"
#include "engine/runtime.h"

namespace reprise::engine {
namespace {

void add_cell(llama_batch_ext* batch, int sequence, std::span<const float> row, EncodedTile::Place place, int first) {
    const int index = llama_batch_ext_add_embd(batch, sequence, {row.data(), 1, row.size()});
    if (index < 0) throw Error("the engine refused a part of an image");
    for (int& position : std::span(place).first(3)) position += first;
    llama_batch_ext_set_pos(batch, index, place.data());
}

}  // namespace

// Computes a feed up to the end of its last tile, each tile in calls of its own. Returns the rest.
TokenSpan Context::read_tiles(const Feed& feed) {
    for (TokenSpan rest = feed.tokens;;) {
        const auto text = static_cast<int>(std::ranges::find_if(rest, is_cell) - rest.begin());
        if (text == count(rest)) return rest;
        if (text > 0) {
            const std::array before = {Feed{.sequence = feed.sequence, .tokens = rest.first(text)}};
            compute(before, false);
            follow(before);
        }
        const int end = whole_above(rest, text + 1);
        const TokenSpan cells = rest.first(end).subspan(text);
        require(feed.tiles != nullptr && !is_inner_cell(cells.back()), "a tile that is cut, or has no image");
        try {
            read_tile(feed.sequence, cells, *feed.tiles->at(key_of_first(cells))());
        } catch (...) {
            llama_set_causal_attn(handle_.get(), true);
            give_up();
            throw;
        }
        rest = rest.subspan(end);
    }
}

void Context::read_tile(int sequence, TokenSpan cells, const EncodedTile& tile) {
    require(!restoring_[sequence] && held_ != sequence, "a tile for a sequence that is not free");
    require(tile.places.size() == cells.size(), "a tile of another size");
    // The engine would abort.
    require(tile.is_causal || count(cells) <= micro_batch_size(), "a tile that does not fit a micro-batch");
    const std::size_t width = tile.rows.size() / cells.size();
    positions_[sequence].add(length(sequence), {});
    const int first = position(sequence, length(sequence));
    llama_set_causal_attn(handle_.get(), tile.is_causal);
    for (int done = 0; done < count(cells); done += batch_size()) {
        const TokenSpan part = cells.subspan(done, std::min(batch_size(), count(cells) - done));
        for (int i = done; i < done + count(part); ++i)
            add_cell(handle_.batch(), sequence, std::span(tile.rows).subspan(i * width, width), tile.places[i], first);
        handle_.submit();
        if (head_) head_->catch_up_where_long();
        handle_.await();
        if (head_) head_->follow(sequence, Tokens(part.size()), 0);  // It takes only tokens, so any has to do.
    }
    llama_set_causal_attn(handle_.get(), true);
    positions_[sequence].add(length(sequence), cells);
    ledger_.resize(sequence, length(sequence) + count(cells));
    rolled_back_[sequence] = false;
}

}  // namespace reprise::engine
