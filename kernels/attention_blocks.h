// The arithmetic of attention: scores, weights and weighted values, for a few rows and a block of cells.
#pragma once

#include <cstring>
#include <limits>
#include <numbers>
#include <span>

#include "simd.h"

namespace reprise::kernels {

// A row is one query head of one token. A quad, which is four rows, is computed against one block of KV cells.
inline constexpr Index kQuad = 4;
inline constexpr Index kCells = 32;
inline constexpr Index kHalf = sizeof(std::uint16_t);
inline constexpr float kNoScore = std::numeric_limits<float>::lowest();

// exp(x) for x <= 0. Negligible results become zero, which keeps slow subnormal numbers out of the sums.
inline Floats exponential(Floats powers) {
    const Floats is_negligible = _mm256_cmp_ps(powers, all(-50), _CMP_LT_OQ);
    const Integers twos = _mm256_cvtps_epi32(powers * std::numbers::log2e_v<float>);
    const Floats whole = _mm256_cvtepi32_ps(twos);
    const Floats rest = multiply_add(whole, all(-std::numbers::ln2_v<float>), powers);
    Floats series = all(1.0F / 5040);
    for (const float factorial : {720.0F, 120.0F, 24.0F, 6.0F, 2.0F, 1.0F, 1.0F})
        series = multiply_add(series, rest, all(1 / factorial));
    const Floats scale = _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_add_epi32(twos, _mm256_set1_epi32(127)), 23));
    return _mm256_andnot_ps(is_negligible, series * scale);
}

struct Block {
    const std::byte* first;
    Index stride;
};

using Scores = std::array<float, kCells>;

// A row's online softmax: its highest score so far, and the sum of weights relative to that.
struct RunningSoftmax {
    float peak = kNoScore;
    float weight = 0;
};

[[gnu::flatten]] inline void score_quad(const float* queries, Block keys, Index size, Scores* scores) {
    for (Index cell = 0; cell < kCells; cell += 2) {
        const std::byte* key = keys.first + (cell * keys.stride);
        Eight<Floats> sums{};
        for (Index i = 0; i < size; i += kLanes) {
            const Floats first = load_halves(key + (i * kHalf));
            const Floats second = load_halves(key + keys.stride + (i * kHalf));
            UNROLLED_FOR (r, kQuad) {
                const Floats query = settled(load(queries + (r * size) + i));
                sums[2 * r] = multiply_add(query, first, sums[2 * r]);
                sums[(2 * r) + 1] = multiply_add(query, second, sums[(2 * r) + 1]);
            }
        }
        const auto pairs = __builtin_bit_cast(std::array<double, kQuad>, sum_each(sums));
        UNROLLED_FOR (r, kQuad) std::memcpy(&scores[r][cell], &pairs[r], sizeof(double));
    }
}

// Turns scores into softmax weights, and rescales the accumulated values if there is a new maximum.
[[gnu::flatten]] inline void weigh(Scores& scores, const std::byte* mask, RunningSoftmax& softmax,
                                   std::span<float> gathered) {
    std::array<Floats, kCells / kLanes> masked;
    Floats peaks = all(softmax.peak);
    UNROLLED_FOR (i, kCells / kLanes) {
        // A masked cell may hold anything, even NaN, so its score is replaced and not just lowered.
        const Floats bias = load_halves(mask + (i * kLanes * kHalf));
        masked[i] =
            _mm256_blendv_ps(load(&scores[i * kLanes]) + bias, bias, _mm256_cmp_ps(bias, all(kNoScore), _CMP_LT_OQ));
        peaks = larger(peaks, masked[i]);
    }
    if (const float peak = largest_of(peaks); peak > softmax.peak) {
        const float shrink = exponential(all(softmax.peak - peak))[0];
        for (float& value : gathered) value *= shrink;
        softmax = {.peak = peak, .weight = softmax.weight * shrink};
    }
    Floats total{};
    UNROLLED_FOR (i, kCells / kLanes) {
        const Floats weights = exponential(masked[i] - softmax.peak);
        store(&scores[i * kLanes], weights);
        total += weights;
    }
    softmax.weight += sum_of(total);
}

// Skips cells of zero weight. Otherwise another sequence's overflow would reach this row, as zero times infinity.
[[gnu::cold, gnu::noinline]] inline void gather_warily(const Scores* weights, Block values, Index size, float* gathered,
                                                       Index first) {
    for (Index row = 0; row < kQuad; ++row) {
        for (Index cell = 0; cell < kCells; ++cell) {
            if (weights[row][cell] == 0) continue;
            for (const Index i : {first, first + kLanes}) {
                float* to = gathered + (row * size) + i;
                store(to, load(to) +
                              (weights[row][cell] * load_halves(values.first + (cell * values.stride) + (i * kHalf))));
            }
        }
    }
}

[[gnu::flatten]] inline void gather_quad(const Scores* weights, Block values, Index size, float* gathered) {
    for (Index i = 0; i < size; i += Index{2} * kLanes) {
        Eight<Floats> sums{};
        for (Index cell = 0; cell < kCells; ++cell) {
            const std::byte* value = values.first + (cell * values.stride) + (i * kHalf);
            const Floats first = load_halves(value);
            const Floats second = load_halves(value + (kLanes * kHalf));
            UNROLLED_FOR (r, kQuad) {
                const Floats weight = all(weights[r][cell]);
                sums[2 * r] = multiply_add(weight, first, sums[2 * r]);
                sums[(2 * r) + 1] = multiply_add(weight, second, sums[(2 * r) + 1]);
            }
        }
        const Floats zeros = (sums[0] + sums[1]) * 0;
        if (_mm256_movemask_ps(_mm256_cmp_ps(zeros, zeros, _CMP_UNORD_Q)) != 0) {
            gather_warily(weights, values, size, gathered, i);
            continue;
        }
        UNROLLED_FOR (k, kLanes) {
            float* to = gathered + (k / 2 * size) + i + (k % 2 * kLanes);
            store(to, load(to) + sums[k]);
        }
    }
}

inline bool sees_any(const std::byte* mask) {
    const Integers hidden = _mm256_set1_epi16(static_cast<std::int16_t>(0xFC00));  // Minus infinity.
    const Integers others = (load_32_bytes(mask) ^ hidden) | (load_32_bytes(mask + 32) ^ hidden);
    return _mm256_testz_si256(others, others) == 0;
}

}  // namespace reprise::kernels
