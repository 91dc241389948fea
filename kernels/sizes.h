#pragma once

#include <cstddef>
#include <cstdint>

namespace reprise::kernels {

using Index = std::int64_t;
inline constexpr Index kCacheLine = 64;

constexpr Index divide_up(Index dividend, Index divisor) { return (dividend + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index step) { return divide_up(value, step) * step; }

}  // namespace reprise::kernels
