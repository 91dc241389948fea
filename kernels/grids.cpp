#include "grids.h"

#define GGML_COMMON_IMPL_CPP
#include <ggml-common.h>

#include <algorithm>
#include <span>

namespace reprise::kernels {
namespace {

template <std::size_t Entries>
auto as_numbers(std::span<const std::uint32_t, Entries> sizes, std::uint32_t divisor, std::uint32_t bias) noexcept {
    std::array<std::uint32_t, Entries> grid{};
    std::ranges::transform(sizes, grid.begin(),
                           [&](std::uint32_t four) { return (four / divisor) + (bias * 0x01010101U); });
    return grid;
}

}  // namespace

const std::array<std::uint32_t, 512> kIq3sGrid = as_numbers(std::span(iq3s_grid), 1, 16);
const std::array<std::uint32_t, 256> kIq3xxsGrid = as_numbers(std::span(iq3xxs_grid), 2, 32);

}  // namespace reprise::kernels
