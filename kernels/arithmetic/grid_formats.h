// The weight types that look up their sizes in a grid, and keep the signs apart.
#pragma once

#include "../grids.h"
#include "unpacking.h"

#define VARIANT 0
namespace reprise::kernels::REPRISE_SET {

// Lane r of the result is entry `index(r)`. Blends are faster than a gather on AMD's cores, and on those of Intel's
// whose microcode slows gathers.
inline Integers look_up(const std::uint32_t* grid, const auto& index) {
    return from_eights([&](Index first) {
#if VARIANT == 0
        const auto entry = [&](Index lane) { return _mm256_set1_epi32(grid[kSpareEntries + index(first + lane)]); };
#else
        const auto entry = [&](Index lane) { return load<__m256i>(grid + kSpareEntries - lane + index(first + lane)); };
#endif
#if VARIANT == 2
        const auto e = [&](Index lane) { return load<__m128i>(grid + kSpareEntries - (lane % 4) + index(first + lane)); };
        const auto four = [&](Index l) {
        return _mm_blend_epi32(_mm_blend_epi32(_mm_blend_epi32(e(l), e(l + 1), 2), e(l + 2), 4), e(l + 3), 8); };
        (void)entry;
        return _mm256_set_m128i(four(4), four(0));
#endif
        __m256i entries = _mm256_blend_epi32(entry(0), entry(1), 0x02);
        entries = _mm256_blend_epi32(entries, entry(2), 0x04);
        entries = _mm256_blend_epi32(entries, entry(3), 0x08);
        entries = _mm256_blend_epi32(entries, entry(4), 0x10);
        entries = _mm256_blend_epi32(entries, entry(5), 0x20);
        entries = _mm256_blend_epi32(entries, entry(6), 0x40);
        return _mm256_blend_epi32(entries, entry(7), 0x80);
    });
}

// IQ3_S is a scale, the low bytes of 64 indices, 8 bytes with their ninth bits, 32 of signs, and 4 with a nibble for
// each block, whose factor is twice that plus one.
struct Iq3S {
    using Weights = ByteWeights<16, 1, false>;
    static constexpr Index kBlocks = 8, kBytes = 110;

    // Each side of a vector widens its own bytes, so the second and the third block of each four change places.
    static void widen_indices(const std::byte* unit, std::uint16_t* indices) {
        const __m256i own_byte = _mm256_setr_epi64x(0, 0x0101010101010101, 0x0202020202020202, 0x0303030303030303);
        const __m256i own_bit = _mm256_set1_epi64x(static_cast<std::int64_t>(0x8040201008040201));
        UNROLLED_FOR (half, 2) {
            const auto low = load<__m256i>(unit + 2 + (32 * half));
            const __m256i bits = _mm256_set1_epi32(load<std::int32_t>(unit + 66 + (4 * half)));
            const __m256i high = _mm256_min_epu8(_mm256_shuffle_epi8(bits, own_byte) & own_bit, _mm256_set1_epi8(1));
            store(indices + (32 * half), _mm256_unpacklo_epi8(low, high));
            store(indices + (32 * half) + 16, _mm256_unpackhi_epi8(low, high));
        }
    }

    static void read(Units units, const auto& use) {
        alignas(kCacheLine) Each<Each<std::uint16_t, 64>, kLanes> indices;
        ROLLED_FOR (lane, kLanes) widen_indices(units.row(lane), indices[lane].data());
        const Floats scale = units.leading_scales();
        auto&& signs = units.thirty_two_at(74);
        Integers factors = units.sixteen_at(94)[3];
        ROLLED_FOR (block, 8) {
            const Index place = 8 * ((block & 4) | ((block & 1) << 1) | ((block >> 1) & 1));
            // A size is odd and at most 15, so this turns 16 plus the size into 16 less it.
            Weights weights{.numbers = spread_bits<30>(signs[block]),
                            .scales = {to_floats(((factors + factors) & 0x1E) | 1) * scale}};
            UNROLLED_FOR (i, 8)
                weights.numbers[i] ^= look_up(kIq3sGrid.data(), [&](Index lane) { return indices[lane][place + i]; });
            use(weights);
            factors >>= 4;
        }
    }
};

// IQ3_XXS is a scale, 64 indices, and 4 bytes for each block. Those have seven signs for each eight weights, whose
// last sign makes the count of minus signs even, and then a nibble. The factor is half of that nibble, plus a quarter.
struct Iq3Xxs {
    using Weights = ByteWeights<32, 2, false>;
    static constexpr Index kBlocks = 8, kBytes = 98;

    static Integers all_signs(Integers packed) {
        const Integers pairs = (packed & 0x3FFF) | ((packed << 2) & 0x3FFF0000);
        const Integers sevens = (pairs & 0x007F007F) | ((pairs << 1) & 0x7F007F00);
        const __m128i odd = _mm_setr_epi8(0, -128, -128, 0, -128, 0, 0, -128, -128, 0, 0, -128, 0, -128, -128, 0);
        return sevens | pick_bytes(on_all_sides(odd), low_nibbles(sevens ^ (sevens >> 4)));
    }

    static void read(Units units, const auto& use) {
        alignas(kCacheLine) Each<Each<std::uint8_t, 64>, kLanes> indices;
        ROLLED_FOR (lane, kLanes) std::memcpy(&indices[lane], units.row(lane) + 2, 64);
        const Floats scale = units.leading_scales();
        auto&& packed = units.thirty_two_at(66);
        ROLLED_FOR (block, 8) {
            const Floats scales = (to_floats(packed[block] >> 28) + 0.5F) * scale;
            Weights weights{.numbers = spread_bits<64>(all_signs(packed[block])), .scales = {scales, scales}};
            UNROLLED_FOR (i, 8) {
                const Integers sizes =
                    look_up(kIq3xxsGrid.data(), [&](Index lane) { return indices[lane][(8 * block) + i]; });
                weights.numbers[i] = absolute_bytes(as<Integers>(as<Bytes>(sizes) - as<Bytes>(weights.numbers[i])));
            }
            use(weights);
        }
    }
};

}  // namespace reprise::kernels::REPRISE_SET
