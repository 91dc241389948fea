// A group of weights in the layout of activations.h, and its dot products with some tokens' activations. There is one
// form for each range of quantized numbers, because the range decides how many products a 16-bit sum can hold.
#pragma once

#include "activations.h"

namespace reprise::kernels {

template <class Value, Index Tokens>
using Each = std::array<Value, Tokens>;

inline Integers widen(Integers pairs) { return _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)); }

// The 16-bit sums of products over `Count` vectors from `first` on. The weights' numbers are unsigned.
template <Index Count, Index Tokens>
Each<Integers, Tokens> short_sums(const Eight<Integers>& numbers, const Each<const Activations*, Tokens>& inputs,
                                  Index first) {
    Each<Integers, Tokens> sums;
    UNROLLED_FOR (i, Count) {
        UNROLLED_FOR (t, Tokens) {
            const Integers products = _mm256_maddubs_epi16(numbers[first + i], inputs[t]->bytes[first + i]);
            sums[t] = settled(i == 0 ? products : _mm256_add_epi16(sums[t], products));
        }
    }
    return sums;
}

inline Floats add_scaled(Integers sums, Floats scales, const Activations& inputs, Floats total) {
    return multiply_add(_mm256_cvtepi32_ps(sums), scales * inputs.scales, total);
}

// A weight is its number times the block's scale, less the block's offset.
template <int Bits>
struct OffsetWeights {
    Eight<Integers> numbers;
    Floats scales;
    Floats offsets;

    template <Index Tokens>
    void add_products(const Each<const Activations*, Tokens>& inputs, Each<Floats, Tokens>& totals) const {
        constexpr Index kRun = Bits == 4 ? 8 : 4;  // 2 * kRun * 127 * the largest number stays under 2^15.
        Each<Integers, Tokens> sums;
        UNROLLED_FOR (run, kLanes / kRun) {
            auto&& part = short_sums<kRun, Tokens>(numbers, inputs, run * kRun);
            UNROLLED_FOR (t, Tokens) sums[t] = run == 0 ? widen(part[t]) : _mm256_add_epi32(sums[t], widen(part[t]));
        }
        UNROLLED_FOR (t, Tokens)
            totals[t] = add_scaled(sums[t], scales, *inputs[t], _mm256_fnmadd_ps(offsets, inputs[t]->sums, totals[t]));
    }
};

// A weight is its number less 32, times a whole factor for each half of a block, times the scale.
struct SixBitWeights {
    Eight<Integers> numbers;
    Floats scales;
    std::array<Integers, 2> factors;  // Each half block's factor, repeated in both 16-bit halves of the lane.
    Integers offsets;                 // Both halves' factors, times -32.

    template <Index Tokens>
    void add_products(const Each<const Activations*, Tokens>& inputs, Each<Floats, Tokens>& totals) const {
        Each<Integers, Tokens> sums;
        UNROLLED_FOR (t, Tokens) sums[t] = _mm256_madd_epi16(offsets, inputs[t]->half_sums);
        UNROLLED_FOR (run, 4) {
            auto&& part = short_sums<2, Tokens>(numbers, inputs, 2 * run);
            UNROLLED_FOR (t, Tokens)
                sums[t] = settled(_mm256_add_epi32(sums[t], _mm256_madd_epi16(part[t], factors[run / 2])));
        }
        UNROLLED_FOR (t, Tokens) totals[t] = add_scaled(sums[t], scales, *inputs[t], totals[t]);
    }
};

// A weight is its signed number times the block's scale.
struct ByteWeights {
    Eight<Integers> numbers;
    Floats scales;

    template <Index Tokens>
    void add_products(const Each<const Activations*, Tokens>& inputs, Each<Floats, Tokens>& totals) const {
        Each<Integers, Tokens> sums;
        UNROLLED_FOR (i, kLanes) {
            // The instruction wants one factor unsigned, so the weight's sign moves to the input.
            const Integers sizes = _mm256_abs_epi8(numbers[i]);
            UNROLLED_FOR (t, Tokens) {
                const Integers products =
                    widen(_mm256_maddubs_epi16(sizes, _mm256_sign_epi8(inputs[t]->bytes[i], numbers[i])));
                sums[t] = settled(i == 0 ? products : _mm256_add_epi32(sums[t], products));
            }
        }
        UNROLLED_FOR (t, Tokens) totals[t] = add_scaled(sums[t], scales, *inputs[t], totals[t]);
    }
};

}  // namespace reprise::kernels
