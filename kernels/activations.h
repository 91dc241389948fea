// Matmuls work on groups of 256 values, as eight blocks of 32. A group is held across eight vectors, so that lane b of
// vector i has values 4i to 4i+3 of block b. A block's sum then never leaves its lane, and is scaled once.
#pragma once

#include <algorithm>

#include "simd.h"

namespace reprise::kernels {

inline constexpr int kBlock = 32;
inline constexpr int kGroup = kBlock * kLanes;

// Where a row does not end with a whole group, its last one overlaps the one before, and is zero there.
constexpr Index first_of_group(Index group, Index width) { return std::min(group * kGroup, width - kGroup); }

// One group of a token's activations, quantized to int8.
struct Activations {
    Eight<Integers> bytes;
    Floats scales;
    Floats sums;         // Each block's sum, scaled.
    Integers half_sums;  // Each half block's sum, in 16 bits.
};

// `width` is a multiple of a block, and at least a group.
void quantize_activations(const float* row, Index width, Activations* groups);

}  // namespace reprise::kernels
