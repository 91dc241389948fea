// The vectors of the instruction set that is being compiled, and what every set can do with them in the same words.
// The build names the set's namespace in REPRISE_SET, so that no two sets share a function.
#pragma once

// GCC 12 warns of the undefined vectors in its own AVX-512 intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop

#include <array>
#include <cstring>
#include <utility>

#include "../routines.h"

// A loop that is unrolled early enough for the arrays of vectors that it indexes to stay in registers. GCC 12
// keeps none there that is declared const, so such results are held by `auto&&`.
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration
#define UNROLLED_FOR(counter, count) _Pragma("GCC unroll 32") for (Index counter = 0; counter < (count); ++counter)
// A loop whose body is too long to be worth repeating.
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration
#define ROLLED_FOR(counter, count) _Pragma("GCC unroll 1") for (Index counter = 0; counter < (count); ++counter)

namespace reprise::kernels::REPRISE_SET {

inline constexpr Index kLanes = REPRISE_LANES;
// Whether one instruction adds four products of bytes to each lane.
inline constexpr bool kHasVnni = REPRISE_VNNI;

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Doubles = double __attribute__((vector_size(4 * kLanes)));
using Integers = std::uint32_t __attribute__((vector_size(4 * kLanes)));
using Signed = std::int32_t __attribute__((vector_size(4 * kLanes)));
using Shorts = std::uint16_t __attribute__((vector_size(4 * kLanes)));
using Bytes = std::uint8_t __attribute__((vector_size(4 * kLanes)));
using Raw = long long __attribute__((vector_size(4 * kLanes)));  // What the intrinsics take.
using Eights = long long __attribute__((vector_size(32)));
using FourFloats = float __attribute__((vector_size(16)));
using EightFloats = float __attribute__((vector_size(32)));

template <class Vector>
using Four = std::array<Vector, 4>;
template <class Vector>
using Eight = std::array<Vector, 8>;

template <class To, class From>
To as(From bits) {
    return __builtin_bit_cast(To, bits);
}
inline Raw raw(Integers bits) { return as<Raw>(bits); }

template <class Value = Floats>
Value load(const void* from) {
    Value value;
    std::memcpy(&value, from, sizeof(value));
    return value;
}
template <class Value>
void store(void* to, Value value) {
    std::memcpy(to, &value, sizeof(value));
}

inline Floats all(float value) { return value - Floats{}; }
inline Integers all_bits(std::uint32_t value) { return value + Integers{}; }
constexpr std::uint32_t four_times(std::uint8_t byte) { return byte * 0x01010101U; }
inline Floats to_floats(Integers numbers) { return __builtin_convertvector(as<Signed>(numbers), Floats); }

inline void prefetch(const void* from, Index bytes) {
    for (Index done = 0; done < bytes; done += kCacheLine)
        __builtin_prefetch(static_cast<const std::byte*>(from) + done);
}

}  // namespace reprise::kernels::REPRISE_SET

#if REPRISE_LANES == 16
#include "lanes16.h"
#else
#include "lanes8.h"
#endif

namespace reprise::kernels::REPRISE_SET {

// Reads 16 bytes from each of kLanes rows. Lane r of the result's vector i has bytes 4i to 4i+3 of row r.
template <class Vector = Integers>
Four<Vector> load_columns(const void* first_row, Index row_bytes) {
    const auto rows = [&](Index row) {
        return load_sides(static_cast<const std::byte*>(first_row) + (row * row_bytes), 4 * row_bytes);
    };
    auto&& columns = transposed_sides(rows(0), rows(1), rows(2), rows(3));
    return {as<Vector>(columns[0]), as<Vector>(columns[1]), as<Vector>(columns[2]), as<Vector>(columns[3])};
}

// Lane i of the result is the sum of vector i.
inline EightFloats sum_each(const Eight<Floats>& vectors) {
    const auto pairs = [&](int first) -> EightFloats {
        const EightFloats a = folded(vectors[first]);
        const EightFloats b = folded(vectors[first + 1]);
        return _mm256_unpacklo_ps(a, b) + _mm256_unpackhi_ps(a, b);
    };
    const auto fours = [&](int first) -> EightFloats {
        const EightFloats a = pairs(first);
        const EightFloats b = pairs(first + 2);
        return _mm256_shuffle_ps(a, b, 0x4E) + _mm256_blend_ps(a, b, 0xCC);
    };
    const EightFloats low = fours(0);
    const EightFloats high = fours(4);
    return _mm256_permute2f128_ps(low, high, 0x21) + _mm256_blend_ps(low, high, 0xF0);
}

// Returns the vector with each lane swapped for the one whose index differs in the bit `Distance`.
template <std::size_t Distance>
Floats swapped(Floats values) {
    return [&]<std::size_t... Lanes>(std::index_sequence<Lanes...>) {
        return __builtin_shufflevector(values, values, (Lanes ^ Distance)...);
    }(std::make_index_sequence<kLanes>());
}

template <int Distance = kLanes / 2>
float across(Floats values, const auto& combine) {
    values = combine(values, swapped<Distance>(values));
    if constexpr (Distance == 1) {
        return values[0];
    } else {
        return across<Distance / 2>(values, combine);
    }
}

inline float largest_of(Floats values) { return across(values, larger); }
inline float sum_of(Floats values) {
    return across(values, [](Floats a, Floats b) { return a + b; });
}

// A sum for each lane of Floats, in double precision.
struct DoubleSums {
    Doubles low;
    Doubles high;

    void operator+=(Floats values) {
        auto&& halves = widened(values);
        low += halves[0];
        high += halves[1];
    }
};

inline bool has_non_finite(Floats values) {
    const EightFloats zeros = folded(values * 0);
    return _mm256_movemask_ps(_mm256_cmp_ps(zeros, zeros, _CMP_UNORD_Q)) != 0;
}

inline Signed lane_numbers() {
    return [&]<int... Lanes>(std::integer_sequence<int, Lanes...>) {
        return Signed{Lanes...};
    }(std::make_integer_sequence<int, kLanes>());
}

}  // namespace reprise::kernels::REPRISE_SET
