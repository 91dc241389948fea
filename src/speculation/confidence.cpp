#include "speculation/confidence.h"

#include <cmath>

namespace reprise::speculation {
namespace {

constexpr std::array<double, kGrades - 1> kGradeLimits = {0.2, 0.4, 0.6, 0.8, 0.92, 0.98, 0.997};
// Logits further below the best add little to the sum, and much to the time.
constexpr float kReach = 12;
constexpr std::size_t kBlock = 256;
constexpr std::size_t kLanes = 16;

// These work in lanes, which the compiler turns into vector instructions.
float highest(std::span<const float> values) {
    std::array<float, kLanes> lanes{};
    lanes.fill(-INFINITY);
    for (; values.size() >= kLanes; values = values.subspan(kLanes)) {
        for (std::size_t lane = 0; lane < kLanes; ++lane) lanes[lane] = std::max(lanes[lane], values[lane]);
    }
    for (const float value : values) lanes[0] = std::max(lanes[0], value);
    return std::ranges::max(lanes);
}

}  // namespace

Favourite Favourite::of(std::span<const float> logits) {
    const float peak = highest(logits);
    Favourite favourite;
    double sum = 0;
    for (std::size_t first = 0; first < logits.size(); first += kBlock) {
        const std::span<const float> block = logits.subspan(first, std::min(kBlock, logits.size() - first));
        if (highest(block) < peak - kReach) continue;
        for (std::size_t i = 0; i < block.size(); ++i) {
            if (block[i] == peak) favourite.token = static_cast<Token>(first + i);
            if (block[i] >= peak - kReach) sum += std::exp(block[i] - peak);
        }
    }
    favourite.probability = sum >= 1 ? 1 / sum : 0;
    return favourite;
}

int Favourite::grade() const {
    return static_cast<int>(std::ranges::upper_bound(kGradeLimits, probability) - kGradeLimits.begin());
}

}  // namespace reprise::speculation
