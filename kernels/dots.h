// A group of weights in the order of inputs.h, and its products with groups of inputs. There is one form for each
// range of numbers, because that decides how many products a 16-bit sum can hold.
#pragma once

#include "inputs.h"

namespace reprise::kernels {

template <class Vector, int Rows, int Tokens>
using Tile = std::array<std::array<Vector, Tokens>, Rows>;

template <int Tokens>
using Columns = std::array<const Inputs*, Tokens>;

inline Integers widen(Integers pairs) { return _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)); }

// The 16-bit sums of products over `Count` vectors from `first` on. The weights' numbers are unsigned.
template <int Count, int Rows, int Tokens>
[[gnu::always_inline]] inline Tile<Integers, Rows, Tokens> short_sums(const auto* weights,
                                                                      const Columns<Tokens>& inputs, Index first) {
    Tile<Integers, Rows, Tokens> sums;
    UNROLLED_FOR (i, Count) {
        std::array<Integers, Rows> numbers;
        UNROLLED_FOR (r, Rows) numbers[r] = weights[r].numbers[first + i];
        UNROLLED_FOR (t, Tokens) {
            Integers bytes = inputs[t]->bytes[first + i];
            if constexpr (Rows > 1) settle(bytes);
            UNROLLED_FOR (r, Rows) {
                const Integers products = _mm256_maddubs_epi16(numbers[r], bytes);
                sums[r][t] = i == 0 ? products : _mm256_add_epi16(sums[r][t], products);
                settle(sums[r][t]);
            }
        }
    }
    return sums;
}

// A weight is its number times the block's scale, less the block's offset.
template <int Bits>
struct OffsetWeights {
    Eight<Integers> numbers;
    Floats scales;
    Floats offsets;

    template <int Rows, int Tokens>
    [[gnu::always_inline]] static void add_products(const auto* weights, const Columns<Tokens>& inputs,
                                                    Tile<Floats, Rows, Tokens>& totals) {
        constexpr int kRun = Bits == 4 ? 8 : 4;  // 2 * kRun * 127 * the largest number stays under 2^15.
        Tile<Integers, Rows, Tokens> sums;
        UNROLLED_FOR (run, kLanes / kRun) {
            const auto part = short_sums<kRun, Rows, Tokens>(weights, inputs, run * kRun);
            UNROLLED_FOR (r, Rows) {
                UNROLLED_FOR (t, Tokens)
                    sums[r][t] = run == 0 ? widen(part[r][t]) : _mm256_add_epi32(sums[r][t], widen(part[r][t]));
            }
        }
        UNROLLED_FOR (r, Rows) {
            UNROLLED_FOR (t, Tokens) {
                const Floats lowered = _mm256_fnmadd_ps(weights[r].offsets, inputs[t]->sums, totals[r][t]);
                totals[r][t] =
                    multiply_add(_mm256_cvtepi32_ps(sums[r][t]), weights[r].scales * inputs[t]->scales, lowered);
            }
        }
    }
};

template <int Rows, int Tokens>
[[gnu::always_inline]] inline void add_scaled(const auto* weights, const Columns<Tokens>& inputs,
                                              const Tile<Integers, Rows, Tokens>& sums,
                                              Tile<Floats, Rows, Tokens>& totals) {
    UNROLLED_FOR (r, Rows) {
        UNROLLED_FOR (t, Tokens)
            totals[r][t] =
                multiply_add(_mm256_cvtepi32_ps(sums[r][t]), weights[r].scales * inputs[t]->scales, totals[r][t]);
    }
}

// A weight is its number less 32, times a whole factor for each half of a block, times the scale.
struct SixBitWeights {
    Eight<Integers> numbers;
    Floats scales;
    std::array<Integers, 2> factors;  // Of each half, in both 16 bits of the lane.
    Integers offsets;                 // Both halves' factors, times -32.

    template <int Rows, int Tokens>
    [[gnu::always_inline]] static void add_products(const auto* weights, const Columns<Tokens>& inputs,
                                                    Tile<Floats, Rows, Tokens>& totals) {
        Tile<Integers, Rows, Tokens> sums;
        UNROLLED_FOR (r, Rows) {
            UNROLLED_FOR (t, Tokens) sums[r][t] = _mm256_madd_epi16(weights[r].offsets, inputs[t]->half_sums);
        }
        UNROLLED_FOR (run, 4) {
            const auto part = short_sums<2, Rows, Tokens>(weights, inputs, 2 * run);
            UNROLLED_FOR (r, Rows) {
                UNROLLED_FOR (t, Tokens) {
                    sums[r][t] =
                        _mm256_add_epi32(sums[r][t], _mm256_madd_epi16(part[r][t], weights[r].factors[run / 2]));
                    settle(sums[r][t]);
                }
            }
        }
        add_scaled<Rows, Tokens>(weights, inputs, sums, totals);
    }
};

// A weight is its signed number times the block's scale.
struct ByteWeights {
    Eight<Integers> numbers;
    Floats scales;

    template <int Rows, int Tokens>
    [[gnu::always_inline]] static void add_products(const auto* weights, const Columns<Tokens>& inputs,
                                                    Tile<Floats, Rows, Tokens>& totals) {
        Tile<Integers, Rows, Tokens> sums;
        UNROLLED_FOR (i, kLanes) {
            UNROLLED_FOR (r, Rows) {
                // The instruction wants one factor unsigned, so the weight's sign moves to the input.
                const Integers signs = weights[r].numbers[i];
                const Integers sizes = _mm256_abs_epi8(signs);
                UNROLLED_FOR (t, Tokens) {
                    const Integers products =
                        widen(_mm256_maddubs_epi16(sizes, _mm256_sign_epi8(inputs[t]->bytes[i], signs)));
                    sums[r][t] = i == 0 ? products : _mm256_add_epi32(sums[r][t], products);
                    settle(sums[r][t]);
                }
            }
        }
        add_scaled<Rows, Tokens>(weights, inputs, sums, totals);
    }
};

}  // namespace reprise::kernels
