#pragma once

#include <span>

#include "speculation/acceptance.h"
#include "types/dice.h"

namespace reprise::speculation {

// A drafting model's likeliest token.
struct Favourite {
    Token token = 0;
    double probability = 0;

    static Favourite of(std::span<const float> logits);
    // The token that the dice would pick from these logits, whose likeliest is `peak`. Its probability is its share
    // after the noise, so it is high where a small error in the logits would not change the pick.
    static Favourite drawn(std::span<const float> logits, Token peak, const Dice& dice);
    int grade() const;
};

// The first chances of those grades.
inline Acceptance::Chances assumed_of_models() { return {0.15, 0.3, 0.45, 0.6, 0.75, 0.85, 0.92, 0.97}; }

}  // namespace reprise::speculation
