#pragma once

#include <cmath>
#include <cstdint>

#include "types/token.h"

namespace reprise {

// The random numbers with which one token of a reply is sampled, known ahead so that a drafter can use them too.
//
// The token with the highest sum of its log-probability and its noise is an exact sample. A drafter whose
// probabilities are close mostly picks the same one, and no draft has any part in the choice.
struct Dice {
    std::uint64_t key = 0;
    // These tell a drafter roughly how the samplers shape the probabilities.
    float temperature = 1;
    float min_p = 0;
    int top_k = 0;

    Dice after(int tokens) const {
        Dice later = *this;
        later.key += tokens;
        return later;
    }

    // It has the standard Gumbel distribution.
    double noise(Token token) const {
        const std::uint64_t bits = mixed(mixed(key) + static_cast<std::uint64_t>(token));
        return -std::log(-std::log((static_cast<double>(bits >> 12U) + 0.5) * 0x1p-52));
    }

private:
    // This is SplitMix64's output for a count.
    static std::uint64_t mixed(std::uint64_t bits) {
        bits *= 0x9E3779B97F4A7C15U;
        bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
        bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
        return bits ^ (bits >> 31U);
    }
};

}  // namespace reprise
