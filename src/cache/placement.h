// Which checkpoints are worth their time.
#pragma once

#include "base/state_shape.h"
#include "base/token.h"
#include "cache/costs.h"
#include "cache/marks.h"

namespace reprise::cache {

// A prompt that is partly read.
struct Reading {
    int position = 0;
    int end = 0;
    int last_checkpoint = 0;  // Zero if there is none.
    TokenSpan tokens;         // Needed only if they have tiles.
};

// One engine call, and the checkpoints to take after it. Recurrent state has at most one, at the end.
struct Call {
    int end = 0;
    Marks checkpoints;
};

class Placement {
public:
    Placement(const StateShape& shape, const Costs& costs, int micro_batch)
        : shape_(shape), costs_(costs), micro_batch_(micro_batch) {}

    // The next call, of at most `limit` tokens, except to finish a tile. With a window, `limit` must not exceed the
    // micro-batch.
    Call next_call(const Reading& reading, const Marks& marks, int limit) const;

    // Whether to keep the state at the end of a call, `gap` tokens after the last checkpoint.
    bool worth_copying(double chance, int gap) const { return pays(chance, gap, 0); }
    // Whether a request should wait for another that is about to compute `gap` tokens of its prompt.
    bool worth_waiting(int gap) const;

private:
    Call plan_call(const Reading& reading, const Marks& marks, int limit) const;
    double price(int gap, double split) const;
    bool pays(double chance, int gap, double split) const;
    double split_cost(const Reading& reading, int position) const;
    int spacing(double split) const;
    int next_interval(const Reading& reading, int last) const;
    Mark next_checkpoint(const Reading& reading, const Marks& marks, int last) const;

    StateShape shape_;
    Costs costs_;
    int micro_batch_;
};

}  // namespace reprise::cache
