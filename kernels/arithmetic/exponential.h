#pragma once

#include <numbers>

#include "../sets/vectors.h"

namespace reprise::kernels::REPRISE_SET {

// exp(x) for x <= 80. Negligible results become zero, which keeps slow subnormal numbers out of the sums.
inline Floats exponential(Floats powers) {
    const Integers twos = rounded(powers * std::numbers::log2e_v<float>);
    const Floats rest = multiply_add(to_floats(twos), all(-std::numbers::ln2_v<float>), powers);
    Floats series = all(1.0F / 5040);
    for (const float factorial : {720.0F, 120.0F, 24.0F, 6.0F, 2.0F, 1.0F, 1.0F})
        series = multiply_add(series, rest, all(1 / factorial));
    return powers < -50 ? Floats{} : series * as<Floats>((twos + 127) << 23);
}

}  // namespace reprise::kernels::REPRISE_SET
