#pragma once

#include <algorithm>
#include <cstddef>

namespace reprise {

// The kinds and sizes of a model's KV and recurrent state. The engine measures them, and the cache plans with them.
struct StateShape {
    struct Size {
        std::size_t fixed = 0;
        std::size_t per_token = 0;

        // The size that has these bytes for one token, and for two.
        static Size through(std::size_t one, std::size_t two) {
            return {.fixed = (2 * one) - two, .per_token = two - one};
        }
        std::size_t of(int tokens) const { return fixed + (per_token * static_cast<std::size_t>(tokens)); }
    };

    bool recurrent = false;  // Some state exists only for the end of the last engine call.
    int window = 0;          // The length of the sliding window, if there is one.
    Size block;
    Size checkpoint;  // It grows by the token only with a window, or if it is whole.
    Size head_kv;     // The draft head's part of `block`. KV that was saved without a head lacks it.
    // The engine cannot truncate this model's memory. It counts as recurrent: a checkpoint is all of a sequence's
    // state, and KV blocks are empty. The checkpoint's size is then only an estimate.
    bool whole = false;

    bool needs_checkpoints() const { return recurrent || window > 0; }

    std::size_t bytes_per_token() const { return whole ? checkpoint.per_token : block.per_token; }

    // The shape for pricing checkpoints in a sequence of `length` tokens.
    StateShape at_length(int length) const {
        StateShape shape = *this;
        if (whole) shape.checkpoint = {.fixed = checkpoint.of(length), .per_token = 0};
        return shape;
    }

    // The first position that a checkpoint at `position` has to cover.
    int window_start(int position) const { return window > 0 ? std::max(0, position - window + 1) : position; }

    // The bytes that a checkpoint adds to one that lies `gap` tokens before it.
    std::size_t checkpoint_bytes(int gap) const { return checkpoint.of(recurrent ? window : std::min(gap, window)); }
    std::size_t whole_checkpoint_bytes() const { return checkpoint_bytes(window); }
};

}  // namespace reprise
