#pragma once

#include <span>

#include "speculation/acceptance.h"

namespace reprise::speculation {

// A drafting model's likeliest token.
struct Favourite {
    Token token = 0;
    double probability = 0;

    static Favourite of(std::span<const float> logits);
    int grade() const;
};

inline constexpr Acceptance::Chances kAssumedOfModels = {0.15, 0.3, 0.45, 0.6, 0.75, 0.85, 0.92, 0.97};

}  // namespace reprise::speculation
