// IQ3_S and IQ3_XXS give each four weights as an index into a grid of their sizes. These are ggml's grids, with each
// byte as a number of dots.h.
#pragma once

#include <array>
#include <cstdint>

namespace reprise::kernels {

// The spare entries let a whole vector be loaded that has any entry in any lane.
inline constexpr int kSpareEntries = 8;
template <int Entries>
using SizeGrid = std::array<std::uint32_t, kSpareEntries + Entries + kSpareEntries>;

extern const SizeGrid<512> kIq3sGrid;    // Each size plus 16.
extern const SizeGrid<256> kIq3xxsGrid;  // Half of each size, plus 32.

}  // namespace reprise::kernels
