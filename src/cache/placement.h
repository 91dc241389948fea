// Decides where a prefill is split for checkpoints: wherever one is expected to save more time than it takes.
#pragma once

#include "cache/checkpoint_hints.h"
#include "cache/costs.h"
#include "types/state_shape.h"
#include "types/token.h"

namespace reprise::cache {

// How far a prefill has come.
struct PrefillProgress {
    int position = 0;
    int end = 0;
    int last_checkpoint = 0;  // Zero if there is none.
    TokenSpan tokens;         // These are needed only if the prompt has image tiles.
};

// The part of a prefill in one engine call, and the checkpoints to take after it. A recurrent model has at most one, at
// the end.
struct Chunk {
    int end = 0;
    CheckpointHints checkpoints;
};

class Placement {
public:
    // `vacancies` more checkpoints can wait on the device, where they delay nothing.
    Placement(const StateShape& shape, const Costs& costs, int micro_batch, int vacancies = 0)
        : shape_(shape), costs_(costs), micro_batch_(micro_batch), vacancies_(vacancies) {}

    // Plans the next chunk, of at most `limit` tokens, except to finish a tile. With a window, `limit` must not exceed
    // the micro-batch.
    Chunk next_chunk(const PrefillProgress& prefill, const CheckpointHints& hints, int limit) const;

    // Whether to keep the state at the end of a call, `gap` tokens after the last checkpoint.
    bool worth_copying(double reuse_probability, int gap) const { return pays(reuse_probability, gap, 0); }
    // The tokens that a checkpoint is expected to save, if that is too little to pay for copying it from the device.
    std::optional<double> loss_if_dropped(double reuse_probability, int gap) const;
    // Whether a request should wait for another that is about to compute `gap` tokens of its prompt.
    bool worth_waiting(int gap) const;

private:
    Chunk plan_chunk(const PrefillProgress& prefill, const CheckpointHints& hints, int limit) const;
    double price(int gap, double split) const;
    bool pays(double reuse_probability, int gap, double split) const;
    double split_cost(const PrefillProgress& prefill, int position) const;
    int spacing(double split, double overhead) const;
    int spacing_in(const PrefillProgress& prefill, double split) const;
    int next_interval(const PrefillProgress& prefill, int last) const;
    CheckpointHint next_checkpoint(const PrefillProgress& prefill, const CheckpointHints& hints, int last) const;

    StateShape shape_;
    Costs costs_;
    int micro_batch_;
    int vacancies_;
};

}  // namespace reprise::cache
