// The weight types that look up their sizes in a grid, and keep the signs apart.
#pragma once

#include "../grids.h"
#include "unpacking.h"

namespace reprise::kernels::REPRISE_SET {

// Loads limit the speed, so one load gives several indices. The compiler would split it up again.
inline std::uint32_t load_whole(const void* from) {
    auto word = load<std::uint32_t>(from);  // NOLINT(misc-const-correctness): the assembly may change it
    asm("" : "+r"(word));
    return word;
}

// Looks up `Count` indices from each of kLanes rows, which are 64 indices apart. Blends are faster than a gather
// on AMD's cores, and on those of Intel's whose microcode slows gathers.
template <Index Count, class Entry>
Each<Integers, Count> look_up(const std::uint32_t* grid, const Entry* indices) {
    constexpr Index kTogether = sizeof(std::uint32_t) / sizeof(Entry);
    Each<Integers, Count> numbers;
    UNROLLED_FOR (part, Count / kTogether) {
        Each<Each<Eights, kLanes / 8>, kTogether> entries;
        [&]<int... Lanes>(std::integer_sequence<int, Lanes...>) {
            (
                [&] {
                    const std::uint32_t word = load_whole(indices + (64 * Lanes) + (part * kTogether));
                    UNROLLED_FOR (i, kTogether) {
                        const __m256i entry = _mm256_set1_epi32(
                            static_cast<int>(grid[static_cast<Entry>(word >> (8 * sizeof(Entry) * i))]));
                        Eights& eight = entries[i][Lanes / 8];
                        eight = Lanes % 8 == 0 ? entry : _mm256_blend_epi32(eight, entry, 1U << (Lanes % 8U));
                    }
                }(),
                ...);
        }(std::make_integer_sequence<int, kLanes>());
        UNROLLED_FOR (i, kTogether) numbers[(part * kTogether) + i] = joined(entries[i]);
    }
    return numbers;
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
            const Index place = 8 * ((block / 4 * 4) + (block % 2 * 2) + (block / 2 % 2));
            auto&& sizes = look_up<8>(kIq3sGrid.data(), &indices[0][place]);
            // A size is odd and at most 15, so these bits turn 16 plus the size into 16 less it.
            auto&& flips = spread_bits<30>(signs[block]);
            Weights weights;
            UNROLLED_FOR (i, 8) weights.numbers[i] = sizes[i] ^ flips[i];
            weights.scales = to_floats(((factors + factors) & 0x1E) | 1) * scale;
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
        Eight<Integers> signs;
        Eight<Floats> scales;
        UNROLLED_FOR (block, 8) {
            signs[block] = all_signs(packed[block]);
            scales[block] = (to_floats(packed[block] >> 28) + 0.5F) * scale;
        }
        ROLLED_FOR (part, 16) {
            const Index block = (part / 8 * 4) + (part % 4);
            const Index half = part / 4 % 2;
            auto&& sizes = look_up<4>(kIq3xxsGrid.data(), &indices[0][(8 * block) + (4 * half)]);
            auto&& turns = spread_bits<64>(signs[block] >> (16 * half));
            Weights weights;
            UNROLLED_FOR (i, 4)
                weights.numbers[i] = absolute_bytes(as<Integers>(as<Bytes>(sizes[i]) - as<Bytes>(turns[i])));
            weights.scales = scales[block];
            use(weights);
        }
    }
};

}  // namespace reprise::kernels::REPRISE_SET
