// Small AVX2 routines that the kernels share.
#pragma once

#include <immintrin.h>

#include <array>
#include <cstddef>
#include <cstdint>

// A loop that is unrolled early enough for the arrays of vectors that it indexes to stay in registers. GCC 12
// keeps none there that is declared const, so such results are held by `auto&&`.
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration
#define UNROLLED_FOR(counter, count) _Pragma("GCC unroll 8") for (Index counter = 0; counter < (count); ++counter)

namespace reprise::kernels {

// As the intrinsics' own types, but without the attributes that a template argument would lose.
using Floats = float __attribute__((vector_size(32)));
using Integers = long long __attribute__((vector_size(32)));

using Index = std::int64_t;
inline constexpr int kLanes = 8;
inline constexpr int kCacheLine = 64;

template <class Vector>
using Eight = std::array<Vector, kLanes>;

constexpr Index divide_up(Index dividend, Index divisor) { return (dividend + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index step) { return divide_up(value, step) * step; }

// Forces the value to be computed here. The compiler would otherwise defer a chain of sums, and spill registers.
template <class Vector>
[[gnu::always_inline]] inline Vector settled(Vector value) {
    asm("" : "+x"(value));
    return value;
}

inline Floats all(float value) { return _mm256_set1_ps(value); }
inline Floats load(const float* from) { return _mm256_loadu_ps(from); }
inline void store(float* to, Floats values) { _mm256_storeu_ps(to, values); }
inline Floats multiply_add(Floats a, Floats b, Floats sum) { return _mm256_fmadd_ps(a, b, sum); }

inline __m128i load_16_bytes(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }
inline Integers load_32_bytes(const void* from) { return _mm256_loadu_si256(static_cast<const __m256i*>(from)); }
inline Integers on_both_sides(__m128i side) { return _mm256_broadcastsi128_si256(side); }
// On Zen 3 an insertion takes four times as long as this blend.
inline Integers load_sides(const void* low, const void* high) {
    return _mm256_blend_epi32(_mm256_castsi128_si256(load_16_bytes(low)), on_both_sides(load_16_bytes(high)), 0xF0);
}
inline Floats load_halves(const void* from) { return _mm256_cvtph_ps(load_16_bytes(from)); }

inline void prefetch(const std::byte* from, Index bytes) {
    for (Index done = 0; done < bytes; done += kCacheLine) __builtin_prefetch(from + done);
}

// Transposes the 4 by 4 lanes on each side of four vectors.
template <class Vector>
std::array<Vector, 4> transposed_sides(Vector first, Vector second, Vector third, Vector fourth) {
    const auto lanes = [](Vector vector) { return __builtin_bit_cast(Integers, vector); };
    const auto back = [](Integers vector) { return __builtin_bit_cast(Vector, vector); };
    const Integers low_12 = _mm256_unpacklo_epi32(lanes(first), lanes(second));
    const Integers high_12 = _mm256_unpackhi_epi32(lanes(first), lanes(second));
    const Integers low_34 = _mm256_unpacklo_epi32(lanes(third), lanes(fourth));
    const Integers high_34 = _mm256_unpackhi_epi32(lanes(third), lanes(fourth));
    return {back(_mm256_unpacklo_epi64(low_12, low_34)), back(_mm256_unpackhi_epi64(low_12, low_34)),
            back(_mm256_unpacklo_epi64(high_12, high_34)), back(_mm256_unpackhi_epi64(high_12, high_34))};
}

// Reads four lanes from each of eight rows. Lane r of the result's vector i is lane i of row r.
template <class Vector>
std::array<Vector, 4> load_columns(const void* first_row, Index row_bytes) {
    const auto rows = [&](int row) {
        const auto* low = static_cast<const std::byte*>(first_row) + (row * row_bytes);
        return __builtin_bit_cast(Vector, load_sides(low, low + (4 * row_bytes)));
    };
    return transposed_sides(rows(0), rows(1), rows(2), rows(3));
}

// Lane i of the result is the sum of vector i.
inline Floats sum_each(const Eight<Floats>& vectors) {
    const auto pairs = [](Floats a, Floats b) -> Floats { return _mm256_unpacklo_ps(a, b) + _mm256_unpackhi_ps(a, b); };
    const auto fours = [&](int first) -> Floats {
        const Floats a = pairs(vectors[first], vectors[first + 1]);
        const Floats b = pairs(vectors[first + 2], vectors[first + 3]);
        return _mm256_shuffle_ps(a, b, 0x4E) + _mm256_blend_ps(a, b, 0xCC);
    };
    const Floats low = fours(0);
    const Floats high = fours(4);
    return _mm256_permute2f128_ps(low, high, 0x21) + _mm256_blend_ps(low, high, 0xF0);
}

// Combines all lanes, and gives the result in each.
template <class Combine>
Floats across(Floats values, const Combine& combine) {
    values = combine(values, _mm256_permute2f128_ps(values, values, 1));
    values = combine(values, _mm256_permute_ps(values, 0x4E));
    return combine(values, _mm256_permute_ps(values, 0xB1));
}

inline Floats larger(Floats a, Floats b) { return _mm256_max_ps(a, b); }
inline float largest_of(Floats values) { return across(values, larger)[0]; }
inline float sum_of(Floats values) {
    return across(values, [](Floats a, Floats b) { return a + b; })[0];
}

}  // namespace reprise::kernels
