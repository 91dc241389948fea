#include "speculation/confidence.h"

#include <array>
#include <cmath>

namespace reprise::speculation {
namespace {

constexpr std::array kGradeLimits = {0.2, 0.4, 0.6, 0.8, 0.92, 0.98, 0.997};
// Logits further below the best add little to the sum, and much to the time.
constexpr float kReach = 12;
// Samplers rarely leave a token that is further below the best, or more tokens than these.
constexpr float kReachOfDice = 6;
constexpr int kMostDrawn = 64;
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

Favourite Favourite::drawn(std::span<const float> logits, Token peak, const Dice& dice) {
    const float lowest = logits[peak] - std::clamp(-std::log(std::max(0.0F, dice.min_p)), 0.0F, kReachOfDice);
    Tokens tokens;
    for (std::size_t first = 0; first < logits.size(); first += kBlock) {
        const std::span<const float> block = logits.subspan(first, std::min(kBlock, logits.size() - first));
        if (highest(block) < lowest) continue;
        for (std::size_t i = 0; i < block.size(); ++i) {
            if (block[i] >= lowest) tokens.push_back(static_cast<Token>(first + i));
        }
    }
    if (tokens.empty()) return {.token = peak};
    const int most = std::min({count(tokens), kMostDrawn, dice.top_k > 0 ? dice.top_k : kMostDrawn});
    std::ranges::nth_element(tokens, tokens.begin() + most - 1, std::greater{}, [&](Token it) { return logits[it]; });
    std::vector<float> scores(most);
    for (int i = 0; i < most; ++i)
        scores[i] = static_cast<float>(((logits[tokens[i]] - logits[peak]) / dice.temperature) + dice.noise(tokens[i]));
    const Favourite best = of(scores);
    return {.token = tokens[best.token], .probability = best.probability};
}

int Favourite::grade() const {
    return static_cast<int>(std::ranges::upper_bound(kGradeLimits, probability) - kGradeLimits.begin());
}

}  // namespace reprise::speculation
