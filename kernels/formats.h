// Reads a group of weights as a GGUF file holds it. `kBytes` is the size of a group, and `kUnit` counts the weights
// that are stored together. Numbers in a layout are bytes, and its scales are 16-bit floats unless it says otherwise.
#pragma once

#include <cstring>

#include "dots.h"

namespace reprise::kernels {

inline Integers low_nibbles(Integers bytes) { return bytes & _mm256_set1_epi8(0x0F); }
inline Integers high_nibbles(Integers bytes) { return low_nibbles(_mm256_srli_epi16(bytes, 4)); }

template <class Number>
Number number_at(const std::byte* from) {
    Number number;
    std::memcpy(&number, from, sizeof(number));
    return number;
}

inline Floats scale_at(const std::byte* from) { return _mm256_cvtph_ps(_mm_set1_epi16(number_at<std::int16_t>(from))); }

// The scales at the start of eight blocks, each 2 bytes longer than a multiple of 16.
template <Index BlockBytes>
Floats leading_scales(const std::byte* blocks) {
    static_assert(BlockBytes % 16 == 2);
    // A load from 2 * b bytes before block b therefore has that block's scale as its 16-bit number b.
    const auto at = [&](Index block) { return load_16_bytes(blocks + (block * (BlockBytes - 2))); };
    const auto pair = [&](Index block) { return _mm_blend_epi16(at(block), at(block + 1), 0xAA); };
    const auto four = [&](Index block) { return _mm_blend_epi32(pair(block), pair(block + 2), 0xA); };
    return _mm256_cvtph_ps(_mm_blend_epi32(four(0), four(4), 0xC));
}

// Eight blocks of 16 bytes, whose low nibbles are a block's first half.
inline Eight<Integers> split_nibbles(const std::byte* first, Index block_bytes) {
    auto&& columns = load_columns<Integers>(first, block_bytes);
    Eight<Integers> numbers;
    UNROLLED_FOR (i, 4) {
        numbers[i] = low_nibbles(columns[i]);
        numbers[i + 4] = high_nibbles(columns[i]);
    }
    return numbers;
}

// Q4_0 is eight blocks, each a scale and 16 bytes of nibbles with a bias of 8.
struct Q40 {
    using Weights = OffsetWeights<4>;
    static constexpr Index kUnit = kBlock, kBytes = 144;

    static Weights read(const std::byte* group) {
        const Floats scales = leading_scales<18>(group);
        return {.numbers = split_nibbles(group + 2, 18), .scales = scales, .offsets = scales * 8};
    }
};

// Q8_0 is eight blocks, each a scale and 32 signed bytes.
struct Q80 {
    using Weights = ByteWeights;
    static constexpr Index kUnit = kBlock, kBytes = 272;

    static Weights read(const std::byte* group) {
        auto&& first = load_columns<Integers>(group + 2, 34);
        auto&& last = load_columns<Integers>(group + 18, 34);
        return {.numbers = {first[0], first[1], first[2], first[3], last[0], last[1], last[2], last[3]},
                .scales = leading_scales<34>(group)};
    }
};

// Four runs of 32 bytes, each with one block in its low nibbles and the next in its high ones.
inline Eight<Integers> paired_nibbles(const std::byte* runs) {
    const auto split = [](Floats twice) {
        return low_nibbles(_mm256_srlv_epi32(_mm256_castps_si256(twice), _mm256_setr_epi32(0, 4, 0, 4, 0, 4, 0, 4)));
    };
    Eight<Integers> numbers;
    UNROLLED_FOR (half, 2) {
        const std::byte* from = runs + (16 * half);
        const __m256 even = _mm256_castsi256_ps(load_sides(from, from + 64));
        const __m256 odd = _mm256_castsi256_ps(load_sides(from + 32, from + 96));
        numbers[4 * half] = split(_mm256_shuffle_ps(even, odd, 0x00));
        numbers[(4 * half) + 1] = split(_mm256_shuffle_ps(even, odd, 0x55));
        numbers[(4 * half) + 2] = split(_mm256_shuffle_ps(even, odd, 0xAA));
        numbers[(4 * half) + 3] = split(_mm256_shuffle_ps(even, odd, 0xFF));
    }
    return numbers;
}

// The header of Q4_K and Q5_K starts with two scales, for the blocks' 6-bit factors and offsets. Then come 4 bytes with
// the first four factors, 4 with their offsets, and 4 with the low nibbles of the other factors and offsets, whose top
// bits are the spare bits of the first 8 bytes.
template <int Bits>
void read_header(const std::byte* header, OffsetWeights<Bits>& weights) {
    const Integers bytes = on_both_sides(load_16_bytes(header));
    const auto pick = [&](int low, int high) {  // The factor's byte and the offset's, as the lane's two halves.
        const auto lane = [](int pair, int block) { return pair + (block * 0x10001); };
        return _mm256_shuffle_epi8(
            bytes, _mm256_setr_epi32(lane(low, 0), lane(low, 1), lane(low, 2), lane(low, 3), lane(high, 0),
                                     lane(high, 1), lane(high, 2), lane(high, 3)));
    };
    const auto by_side = [](int low, int high) {
        return _mm256_setr_epi32(low, low, low, low, high, high, high, high);
    };
    const Integers lows = pick(0x080004, 0x0C000C);
    const Integers tops = _mm256_srli_epi16(pick(0x080004, 0x080004), 2) & by_side(0, 0x300030);
    const Integers factors = (lows & by_side(0x3F, 0x0F)) | (tops & _mm256_set1_epi32(0xFF));
    const Integers offsets =
        (_mm256_srlv_epi32(lows, by_side(16, 20)) & by_side(0x3F, 0x0F)) | _mm256_srli_epi32(tops, 16);
    const Floats scales = _mm256_cvtph_ps(_mm_set1_epi32(number_at<std::int32_t>(header)));
    weights.scales = _mm256_cvtepi32_ps(factors) * _mm256_moveldup_ps(scales);
    weights.offsets = _mm256_cvtepi32_ps(offsets) * _mm256_movehdup_ps(scales);
}

// Q4_K is the 16-byte header, then 128 bytes of paired nibbles.
struct Q4K {
    using Weights = OffsetWeights<4>;
    static constexpr Index kUnit = kGroup, kBytes = 144;

    static Weights read(const std::byte* group) {
        Weights weights{.numbers = paired_nibbles(group + 16)};
        read_header(group, weights);
        return weights;
    }
};

// Q5_K is the header, 32 bytes whose bit b is the fifth bit of a number in block b, and 128 of paired nibbles.
struct Q5K {
    using Weights = OffsetWeights<5>;
    static constexpr Index kUnit = kGroup, kBytes = 176;

    static Weights read(const std::byte* group) {
        Weights weights{.numbers = paired_nibbles(group + 48)};
        const Integers own_bit = _mm256_sllv_epi32(_mm256_set1_epi8(1), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
        UNROLLED_FOR (i, kLanes) {
            const Integers bits = _mm256_set1_epi32(number_at<std::int32_t>(group + 16 + (4 * i))) & own_bit;
            weights.numbers[i] |= _mm256_cmpeq_epi8(bits, own_bit) & _mm256_set1_epi8(0x10);
        }
        read_header(group, weights);
        return weights;
    }
};

// Q6_K has 64 bytes of nibbles for each four blocks: two blocks in the low nibbles, two in the high. Then come 32 bytes
// for each four blocks with the top two bits, lowest first, then 16 signed factors and a scale.
struct Q6K {
    using Weights = SixBitWeights;
    static constexpr Index kUnit = kGroup, kBytes = 210;

    static Weights read(const std::byte* group) {
        Weights weights;
        UNROLLED_FOR (half, 2) {
            const std::byte* from = group + (16 * half);
            const Integers even = load_sides(from, from + 64);
            const Integers odd = load_sides(from + 32, from + 96);
            const Integers tops = load_sides(from + 128, from + 160);
            const auto join = [&](Integers nibbles, Integers top_bits) {
                return nibbles | (top_bits & _mm256_set1_epi8(0x30));
            };
            auto&& columns = transposed_sides(
                join(low_nibbles(even), _mm256_slli_epi16(tops, 4)), join(low_nibbles(odd), _mm256_slli_epi16(tops, 2)),
                join(high_nibbles(even), tops), join(high_nibbles(odd), _mm256_srli_epi16(tops, 2)));
            UNROLLED_FOR (i, 4) weights.numbers[(4 * half) + i] = columns[i];
        }
        const Integers factors = _mm256_cvtepi8_epi16(load_16_bytes(group + 192));
        const auto twice = [&](int byte) {
            const int pair = (byte * 0x01010101) + 0x01000100;
            const __m128i order = _mm_setr_epi32(pair, pair + 0x04040404, pair + 0x08080808, pair + 0x0C0C0C0C);
            return _mm256_shuffle_epi8(factors, on_both_sides(order));
        };
        weights.factors = {twice(0), twice(2)};
        weights.offsets = _mm256_mullo_epi16(factors, _mm256_set1_epi16(-32));
        weights.scales = scale_at(group + 208);
        return weights;
    }
};

// IQ4_XS is a scale, 2 bytes with the top two bits of the blocks' factors, 4 with their low nibbles, and 128 of nibbles
// that index a table. The factors have a bias of 32.
struct Iq4Xs {
    using Weights = ByteWeights;
    static constexpr Index kUnit = kGroup, kBytes = 136;

    static Weights read(const std::byte* group) {
        const Integers choices =
            on_both_sides(_mm_setr_epi8(-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113));
        Weights weights{.numbers = split_nibbles(group + 8, 16)};
        UNROLLED_FOR (i, kLanes) weights.numbers[i] = _mm256_shuffle_epi8(choices, weights.numbers[i]);
        const auto fields = [&](int at, Integers shifts, int mask) {
            return _mm256_srlv_epi32(_mm256_set1_epi32(number_at<std::int32_t>(group + at)), shifts) &
                   _mm256_set1_epi32(mask);
        };
        const Integers factors = fields(4, _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28), 0x0F) |
                                 fields(0, _mm256_setr_epi32(12, 14, 16, 18, 20, 22, 24, 26), 0x30);
        weights.scales = (_mm256_cvtepi32_ps(factors) - 32) * scale_at(group);
        return weights;
    }
};

}  // namespace reprise::kernels
