// The Hadamard transform, with which the engine spreads a head's outliers before it quantizes the head.
#include <cmath>

#include "../sets/vectors.h"
#include "own_routines.h"

namespace reprise::kernels::REPRISE_SET {
namespace {

template <int Distance = 1>
Floats rotated_lanes(Floats values) {
    if constexpr (Distance == kLanes) {
        return values;
    } else {
        const Floats signs = (lane_numbers() & Distance) == 0 ? all(1) : all(-1);
        return rotated_lanes<2 * Distance>(multiply_add(values, signs, swapped<Distance>(values)));
    }
}

}  // namespace

[[gnu::flatten]] void rotate(const float* from, float* to, Index size) {
    const float scale = 1 / std::sqrt(static_cast<float>(size));
    for (Index i = 0; i < size; i += kLanes) store(to + i, rotated_lanes(load(from + i) * scale));
    for (Index distance = kLanes; distance < size; distance *= 2) {
        for (Index i = 0; i < size; i += kLanes) {
            if ((i & distance) != 0) continue;
            const Floats low = load(to + i);
            const Floats high = load(to + i + distance);
            store(to + i, low + high);
            store(to + i + distance, low - high);
        }
    }
}

}  // namespace reprise::kernels::REPRISE_SET
