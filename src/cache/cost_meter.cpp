#include "cache/cost_meter.h"

#include <algorithm>
#include <cmath>

namespace reprise::cache {
namespace {

constexpr double kRise = 1.1;  // The most that one slow call can raise an estimate.
// Without it, two noisy calls of equal duration would make tokens look free.
constexpr double kLeastTokenShare = 0.05;

int size_class(int tokens) { return std::ilogb(tokens); }

}  // namespace

void CostMeter::record(Sample& estimate, double size, double seconds) {
    // Within a class the cost may be all fixed or all by size, so allow for the dearer.
    const double limit = estimate.seconds * std::max(1.0, size / estimate.size) * kRise;
    estimate = {.size = size, .seconds = estimate.size > 0 ? std::min(seconds, limit) : seconds};
}

void CostMeter::record_call(int tokens, double seconds) { record(calls_[size_class(tokens)], tokens, seconds); }

void CostMeter::record_copy(std::size_t bytes, double seconds) {
    // Small copies are mostly fixed cost, and would make large ones look slow.
    if (2 * static_cast<double>(bytes) >= copy_.size) record(copy_, static_cast<double>(bytes), seconds);
}

Costs CostMeter::costs() const {
    Costs costs;
    if (!calls_.empty()) {
        // A line through the longest call and the shortest one that the engine treats alike.
        const Sample longest = calls_.rbegin()->second;
        const Sample shortest = calls_.begin()->second;
        const auto first_long = calls_.lower_bound(size_class(kShortCall));
        const bool far_apart = first_long != calls_.end() && longest.size >= 3 * first_long->second.size;
        const Sample other = far_apart ? first_long->second : shortest;
        const double mean = longest.seconds / longest.size;
        const double slope =
            longest.size > other.size ? (longest.seconds - other.seconds) / (longest.size - other.size) : mean;
        costs.token = std::clamp(slope, kLeastTokenShare * mean, mean);
        costs.short_split = std::max(0.0, shortest.seconds - (shortest.size * costs.token));
        costs.split = std::max(costs.short_split, other.seconds - (other.size * costs.token));
    }
    if (copy_.size > 0) costs.byte = copy_.seconds / copy_.size;
    return {.token = pinned_.token.value_or(costs.token),
            .split = pinned_.split.value_or(costs.split),
            .short_split = pinned_.split.value_or(costs.short_split),
            .byte = pinned_.byte.value_or(costs.byte)};
}

}  // namespace reprise::cache
