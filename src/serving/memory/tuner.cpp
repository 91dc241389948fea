#include "serving/memory/tuner.h"

#include <algorithm>

namespace reprise::serving {
namespace {

constexpr double kTurnPrompt = 2048;
constexpr double kTurnReply = 256;
// A change must save this share of a turn, or it may be noise.
constexpr double kClearGain = 0.03;
constexpr int kUsualMicroBatch = 512;
constexpr int kSmallestMicroBatch = 128;

bool has_placements(const Choices& choices) { return choices.expert_cache || choices.dense_first; }

Tuning with_other_placement(Tuning tuning, const Choices& choices) {
    tuning.caches_experts = choices.expert_cache && !tuning.caches_experts;
    tuning.moves_dense = choices.dense_first && !tuning.moves_dense;
    return tuning;
}

}  // namespace

double Speeds::turn() const { return (kTurnPrompt / prefill) + (kTurnReply / decode); }

int Tuner::most_trials(const Choices& choices) {
    return 1 + (has_placements(choices) ? 3 : 0) + (choices.pinned_weights ? 1 : 0) +
           (choices.largest_micro_batch > 0 ? 4 : 0);
}

std::optional<Speeds> Tuner::speeds_of(const Tuning& tuning) {
    const auto known = measured_.find(tuning);
    return known != measured_.end() ? known->second : measured_[tuning] = measure_(tuning);
}

// Returns whether `tried` has become the best.
bool Tuner::try_out(Tuning& best, const Tuning& tried) {
    const std::optional<Speeds> old = speeds_of(best);
    const std::optional<Speeds> fresh = speeds_of(tried);
    const bool is_better = fresh && (!old || fresh->turn() < (1 - kClearGain) * old->turn());
    if (is_better) best = tried;
    return is_better;
}

bool Tuner::try_micro_batch(Tuning& best, int size) {
    Tuning tried = best;
    tried.micro_batch = size == kUsualMicroBatch ? 0 : size;
    return try_out(best, tried);
}

// Their gain comes in steps, whenever one more layer fits. So the search goes on for as long as nothing is lost, and at
// the smallest size it tries the other placement too.
void Tuner::try_small_micro_batches(Tuning& best, const Choices& choices) {
    Tuning tried = best;
    for (tried.micro_batch = kUsualMicroBatch / 2; tried.micro_batch >= kSmallestMicroBatch; tried.micro_batch /= 2) {
        if (try_out(best, tried)) continue;
        const std::optional<Speeds> old = speeds_of(best);
        const std::optional<Speeds> fresh = speeds_of(tried);
        if (!old || !fresh || fresh->turn() > (1 + (2 * kClearGain)) * old->turn()) return;
    }
    tried.micro_batch = kSmallestMicroBatch;
    if (has_placements(choices)) try_out(best, with_other_placement(tried, choices));
}

Tuning Tuner::improve(Tuning best, const Choices& choices) {
    // Pinned weights go first, since they make every upload faster, and so change what else pays.
    if (choices.pinned_weights) {
        Tuning pinned = best;
        pinned.pins_weights = !best.pins_weights;
        try_out(best, pinned);
    }
    if (has_placements(choices)) try_out(best, with_other_placement(best, choices));
    if (const int largest = choices.largest_micro_batch; largest > 0) {
        // A larger micro-batch uploads weights less often, and a smaller one leaves more room for them.
        const int large = std::min(4 * kUsualMicroBatch, largest);
        const bool has_grown = try_micro_batch(best, large);
        const bool has_grown_again = has_grown && 2 * large <= largest && try_micro_batch(best, 2 * large);
        if (!has_grown_again && large > 2 * kUsualMicroBatch) try_micro_batch(best, large / 2);
        if (best.micro_batch < kUsualMicroBatch) try_small_micro_batches(best, choices);
    }
    if (has_placements(choices)) try_out(best, with_other_placement(best, choices));
    return best;
}

}  // namespace reprise::serving
