#include "grids.h"

#define GGML_COMMON_IMPL_CPP
#include <ggml-common.h>

#include <algorithm>
#include <span>

namespace reprise::kernels {
namespace {

template <int Entries>
SizeGrid<Entries> with_spares(std::span<const std::uint32_t, Entries> sizes, std::uint32_t divisor,
                              std::uint32_t bias) noexcept {
    SizeGrid<Entries> grid{};
    std::ranges::transform(sizes, grid.begin() + kSpareEntries,
                           [&](std::uint32_t four) { return (four / divisor) + (bias * 0x01010101U); });
    return grid;
}

}  // namespace

const SizeGrid<512> kIq3sGrid = with_spares<512>(iq3s_grid, 1, 16);
const SizeGrid<256> kIq3xxsGrid = with_spares<256>(iq3xxs_grid, 2, 32);

}  // namespace reprise::kernels
