// IQ3_S and IQ3_XXS give each four weights as an index into a grid of their sizes. These are ggml's grids, with each
// byte as a number of dots.h.
#pragma once

#include <array>
#include <cstdint>

namespace reprise::kernels {

extern const std::array<std::uint32_t, 512> kIq3sGrid;    // Each size plus 16.
extern const std::array<std::uint32_t, 256> kIq3xxsGrid;  // Half of each size, plus 32.

}  // namespace reprise::kernels
