#include "cache/placement.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace reprise::cache {
namespace {

// Closer checkpoints would only use up memory.
constexpr int kMinGap = 4;
constexpr int kMinSpacing = 256;
// The most that checkpoints inside messages may slow down a prompt that nobody returns to. More would save
// agents time on a GPU, but a cold prompt would then be slower than on a server that keeps nothing.
constexpr double kSpacingOverhead = 0.03;
// This many places on the device are left for the checkpoints near a prompt's end.
constexpr int kVacanciesForHints = 3;
// The engine's kernels are fastest on multiples of this many tokens.
constexpr int kTile = 64;
constexpr int kNever = std::numeric_limits<int>::max() / 4;

int divide_up(int value, int divisor) { return (value + divisor - 1) / divisor; }
int round_up(int value, int step) { return divide_up(value, step) * step; }

}  // namespace

double Placement::price(int gap, double split) const {
    return noticed(split + costs_.copy(shape_.checkpoint_bytes(gap)));
}

bool Placement::pays(double reuse_probability, int gap, double split) const {
    // An unlikely checkpoint pays for its copy even so, since it would take the RAM of better ones.
    const bool can_wait = vacancies_ > 0 && reuse_probability >= kLikely;
    return gap >= kMinGap && reuse_probability * gap * costs_.token >= (can_wait ? noticed(split) : price(gap, split));
}

std::optional<double> Placement::loss_if_dropped(double reuse_probability, int gap) const {
    const double tokens = std::max(reuse_probability, kLeastLikely) * gap;
    if (tokens * costs_.token >= price(gap, 0) || gap >= spacing(0, kSpacingOverhead)) return std::nullopt;
    return tokens + (gap * (gap / kTokensPerDivergence));
}

bool Placement::worth_waiting(int gap) const { return pays(kCertain, gap, costs_.split); }

// A cut is free if the rest of the prompt takes no more micro-batches with it. A window needs no cut: its KV outlives
// the call.
double Placement::split_cost(const PrefillProgress& prefill, int position) const {
    const int head = position - prefill.position;
    const int tail = prefill.end - position;
    const bool adds_call =
        divide_up(head, micro_batch_) + divide_up(tail, micro_batch_) > divide_up(head + tail, micro_batch_);
    if (!shape_.recurrent || !adds_call) return 0;
    return std::min(head, tail) < costs_.short_call ? costs_.short_split : costs_.split;
}

// At a spacing of g tokens, each checkpoint has a chance of g / kTokensPerDivergence to save g tokens.
int Placement::spacing(double split, double overhead) const {
    const double tokens = price(shape_.window, split) / std::max(costs_.token, 1e-9);
    const double best = std::max(std::sqrt(tokens * kTokensPerDivergence), tokens / overhead);
    return static_cast<int>(std::clamp<double>(best, kMinSpacing, kNever));
}

// Checkpoints that need no split and can wait on the device do not slow the prompt, so those may lie closer.
int Placement::spacing_in(const PrefillProgress& prefill, double split) const {
    const int usual = spacing(split, kSpacingOverhead);
    const int vacancies = vacancies_ - kVacanciesForHints;
    if (split > 0 || vacancies <= 0) return usual;
    const int even = (prefill.end - prefill.last_checkpoint) / (vacancies + 1);
    return std::min(usual, std::max(even, spacing(0, INFINITY)));
}

int Placement::next_interval(const PrefillProgress& prefill, int last) const {
    const auto due = [&](double split) {
        return std::max(prefill.position + 1, prefill.last_checkpoint + spacing_in(prefill, split));
    };
    if (!shape_.recurrent) return due(0);
    int uncut = prefill.position + round_up(due(0) - prefill.position, micro_batch_);
    if (due(0) <= last && last < prefill.end) uncut = std::min(uncut, last);
    const int cut = prefill.position + round_up(due(costs_.split) - prefill.position, kTile);
    return uncut - cut < spacing_in(prefill, costs_.split) ? uncut : cut;
}

// Returns the first position that is due for a checkpoint. It may lie beyond `last`, where the chunk ends at the
// latest.
CheckpointHint Placement::next_checkpoint(const PrefillProgress& prefill, const CheckpointHints& hints,
                                          int last) const {
    const int interval = next_interval(prefill, last);
    const int reach = interval + ((interval - prefill.last_checkpoint) / 4);  // A hint this near does its job too.
    auto hint = std::ranges::upper_bound(hints, prefill.position, {}, &CheckpointHint::position);
    for (; hint != hints.end() && hint->position <= reach; ++hint) {
        if (pays(hint->reuse_probability, hint->position - prefill.last_checkpoint,
                 split_cost(prefill, hint->position)))
            return *hint;
    }
    return {.position = interval, .reuse_probability = 0, .lasting = false};
}

Chunk Placement::next_chunk(const PrefillProgress& prefill, const CheckpointHints& hints, int limit) const {
    // Encoding a tile takes long, so a call has at most one.
    for (int i = prefill.position; i < std::min(count(prefill.tokens), prefill.position + limit); ++i) {
        if (is_image_token(prefill.tokens[i])) limit = i + 1 - prefill.position;
    }
    const Chunk planned = plan_chunk(prefill, hints, limit);
    Chunk call{.end = whole_above(prefill.tokens, planned.end), .checkpoints = {}};
    for (CheckpointHint hint : planned.checkpoints) {
        hint.position = whole_above(prefill.tokens, hint.position);
        add_hint(call.checkpoints, hint);
    }
    // A call that ends with a tile needs no split for the hint after it.
    const auto reached = std::ranges::find(hints, call.end, &CheckpointHint::position);
    if (call.end > planned.end && reached != hints.end() && shape_.needs_checkpoints())
        add_hint(call.checkpoints, *reached);
    return call;
}

Chunk Placement::plan_chunk(const PrefillProgress& prefill, const CheckpointHints& hints, int limit) const {
    Chunk call{.end = std::min(prefill.end, prefill.position + limit), .checkpoints = {}};
    if (!shape_.needs_checkpoints()) return call;
    for (PrefillProgress rest = prefill;;) {
        const CheckpointHint next = next_checkpoint(rest, hints, call.end);
        if (next.position > call.end || next.position == prefill.end) break;
        call.checkpoints.push_back(next);
        if (shape_.recurrent) {
            call.end = next.position;
            return call;
        }
        rest.position = rest.last_checkpoint = next.position;
    }
    // The split before the generation prompt was too expensive. The end of the prompt needs none, and serves if the
    // next turn keeps the generation prompt.
    const int gap = prefill.end - prefill.last_checkpoint;
    if (shape_.recurrent && call.end == prefill.end && gap > kLongestGenerationPrompt && worth_copying(kLikely, gap)) {
        call.checkpoints.push_back({.position = prefill.end, .reuse_probability = kLikely, .lasting = false});
    }
    return call;
}

}  // namespace reprise::cache
