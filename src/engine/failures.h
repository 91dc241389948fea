// The failures of an engine call that its caller must tell apart from the rest.
#pragma once

#include <algorithm>
#include <limits>
#include <span>
#include <stdexcept>
#include <string>

namespace reprise::engine {

// An image of one feed could not be encoded. Nothing was computed, and every sequence is as it was.
class ImageFailure : public std::runtime_error {
public:
    ImageFailure(int failed_sequence, const std::string& reason)
        : std::runtime_error(reason), sequence(failed_sequence) {}

    int sequence;
};

// A call gave NaN or infinity. The cause may lie in any sequence: attention multiplies masked cells by zero, and NaN
// survives that.
class NonFiniteLogits : public std::runtime_error {
public:
    NonFiniteLogits() : std::runtime_error("the model's logits are not finite; its file may be damaged") {}
};

// Some models ban tokens with minus infinity, so that is allowed unless all have it.
inline bool are_usable(std::span<const float> logits) {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    unsigned below = 0;
    for (const float logit : logits) below += logit < kInfinity ? 1 : 0;
    return below == logits.size() && std::ranges::any_of(logits, [](float logit) { return logit > -kInfinity; });
}

}  // namespace reprise::engine
