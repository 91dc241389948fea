#include "cache/placement.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace reprise::cache {
namespace {

// Closer checkpoints would only use up memory.
constexpr int kLeastGap = 4;
constexpr int kLeastSpacing = 256;
// The most that checkpoints inside messages may slow down a prompt that nobody returns to. More would save
// agents time on a GPU, but a cold prompt would then be slower than on a server that keeps nothing.
constexpr double kSpacingOverhead = 0.03;
// The engine's kernels are fastest on multiples of this many tokens.
constexpr int kTile = 64;
constexpr int kNever = std::numeric_limits<int>::max() / 4;

int divide_up(int value, int divisor) { return (value + divisor - 1) / divisor; }
int round_up(int value, int step) { return divide_up(value, step) * step; }

}  // namespace

double Placement::price(int gap, double split) const {
    return noticed(split + costs_.copy(shape_.checkpoint_bytes(gap)));
}

bool Placement::pays(double chance, int gap, double split) const {
    return gap >= kLeastGap && chance * gap * costs_.token >= price(gap, split);
}

bool Placement::worth_waiting(int gap) const { return pays(kCertain, gap, costs_.split); }

// A cut is free if the rest of the prompt takes no more micro-batches with it. A window needs no cut: its rows outlive
// the call.
double Placement::split_cost(const Reading& reading, int position) const {
    const int head = position - reading.position;
    const int tail = reading.end - position;
    const bool adds_call =
        divide_up(head, micro_batch_) + divide_up(tail, micro_batch_) > divide_up(head + tail, micro_batch_);
    if (!shape_.recurrent || !adds_call) return 0;
    return std::min(head, tail) < kShortCall ? costs_.short_split : costs_.split;
}

// At a spacing of g tokens, each checkpoint has a chance of g / kTokensPerDivergence to save g tokens.
int Placement::spacing(double split) const {
    const double tokens = price(shape_.window, split) / std::max(costs_.token, 1e-9);
    const double best = std::max(std::sqrt(tokens * kTokensPerDivergence), tokens / kSpacingOverhead);
    return static_cast<int>(std::clamp<double>(best, kLeastSpacing, kNever));
}

int Placement::next_interval(const Reading& reading, int last) const {
    const auto due = [&](double split) {
        return std::max(reading.position + 1, reading.last_checkpoint + spacing(split));
    };
    if (!shape_.recurrent) return due(0);
    int uncut = reading.position + round_up(due(0) - reading.position, micro_batch_);
    if (due(0) <= last && last < reading.end) uncut = std::min(uncut, last);
    const int cut = reading.position + round_up(due(costs_.split) - reading.position, kTile);
    return uncut - cut < spacing(costs_.split) ? uncut : cut;
}

// The first position that is due for a checkpoint. It may lie beyond `last`, where the call ends at the latest.
Mark Placement::next_checkpoint(const Reading& reading, const Marks& marks, int last) const {
    const int interval = next_interval(reading, last);
    const int reach = interval + ((interval - reading.last_checkpoint) / 4);  // A mark this near does its job too.
    auto mark = std::ranges::upper_bound(marks, reading.position, {}, &Mark::position);
    for (; mark != marks.end() && mark->position <= reach; ++mark) {
        if (pays(mark->chance, mark->position - reading.last_checkpoint, split_cost(reading, mark->position)))
            return *mark;
    }
    return {.position = interval, .chance = 0, .lasting = false};
}

Call Placement::next_call(const Reading& reading, const Marks& marks, int limit) const {
    // Encoding a tile takes long, so a call has at most one.
    for (int i = reading.position; i < std::min(count(reading.tokens), reading.position + limit); ++i) {
        if (is_cell(reading.tokens[i])) limit = i + 1 - reading.position;
    }
    const Call planned = plan_call(reading, marks, limit);
    Call call{.end = whole_above(reading.tokens, planned.end), .checkpoints = {}};
    for (Mark mark : planned.checkpoints) {
        mark.position = whole_above(reading.tokens, mark.position);
        add_mark(call.checkpoints, mark);
    }
    // A call that ends with a tile needs no split for the mark after it.
    const auto reached = std::ranges::find(marks, call.end, &Mark::position);
    if (call.end > planned.end && reached != marks.end() && shape_.needs_checkpoints())
        add_mark(call.checkpoints, *reached);
    return call;
}

Call Placement::plan_call(const Reading& reading, const Marks& marks, int limit) const {
    Call call{.end = std::min(reading.end, reading.position + limit), .checkpoints = {}};
    if (!shape_.needs_checkpoints()) return call;
    for (Reading rest = reading;;) {
        const Mark next = next_checkpoint(rest, marks, call.end);
        if (next.position > call.end || next.position == reading.end) break;
        call.checkpoints.push_back(next);
        if (shape_.recurrent) {
            call.end = next.position;
            return call;
        }
        rest.position = rest.last_checkpoint = next.position;
    }
    // The split before the generation prompt was too dear. The end of the prompt needs none, and serves if the next
    // turn keeps the generation prompt.
    const int gap = reading.end - reading.last_checkpoint;
    if (shape_.recurrent && call.end == reading.end && gap > kLongestGenerationPrompt && worth_copying(kLikely, gap)) {
        call.checkpoints.push_back({.position = reading.end, .chance = kLikely, .lasting = false});
    }
    return call;
}

}  // namespace reprise::cache
