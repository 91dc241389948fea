// The weight types whose unit is eight blocks, with a whole factor for each block or half block.
#pragma once

#include "block_formats.h"

namespace reprise::kernels::REPRISE_SET {

// The header of Q4_K and Q5_K starts with two scales, for the blocks' 6-bit factors and the amounts to subtract. Then
// come 4 bytes with the first four factors, 4 with their amounts, and 4 with the low nibbles of the other factors and
// amounts, whose top bits are the spare bits of the first 8 bytes.
struct KHeader {
    explicit KHeader(Units units) {
        auto&& header = units.sixteen_at(0);
        auto&& floats = halves_to_floats(header[0]);
        const auto tops = [](Integers bytes) { return (bytes >> 2) & four_times(0x30); };
        const std::array factors = {header[1] & four_times(0x3F), low_nibbles(header[3]) | tops(header[1])};
        const std::array amounts = {header[2] & four_times(0x3F), high_nibbles(header[3]) | tops(header[2])};
        UNROLLED_FOR (block, 8) {
            scales[block] = unsigned_byte(factors[block / 4], block % 4) * floats[0];
            offsets[block] = unsigned_byte(amounts[block / 4], block % 4) * -floats[1];
        }
    }

    Eight<Floats> scales;
    Eight<Floats> offsets;
};

// Q4_K is the 16-byte header, then four runs of 32 bytes, each with a block in its low nibbles and the next in its
// high.
struct Q4K {
    using Weights = ByteWeights<0, 1, true>;
    static constexpr Index kBlocks = 8, kBytes = 144;

    static void read(Units units, const auto& use) {
        const KHeader header(units);
        ROLLED_FOR (run, 4) {
            auto&& bytes = units.thirty_two_at(16 + (32 * run));
            UNROLLED_FOR (k, 2) {
                Weights weights;
                weights.scales = header.scales[(2 * run) + k];
                weights.offsets = header.offsets[(2 * run) + k];
                UNROLLED_FOR (i, 8) weights.numbers[i] = low_nibbles(bytes[i] >> (4 * k));
                use(weights);
            }
        }
    }
};

// Q5_K has 32 bytes between the header and the runs, whose bit b is the fifth bit of a number in block b.
struct Q5K {
    using Weights = ByteWeights<16, 1, true>;
    static constexpr Index kBlocks = 8, kBytes = 176;

    static void read(Units units, const auto& use) {
        const KHeader header(units);
        auto&& fifth_bits = units.thirty_two_at(16);
        ROLLED_FOR (run, 4) {
            auto&& bytes = units.thirty_two_at(48 + (32 * run));
            UNROLLED_FOR (k, 2) {
                Weights weights;
                weights.scales = header.scales[(2 * run) + k];
                weights.offsets = multiply_add(weights.scales, all(16), header.offsets[(2 * run) + k]);
                UNROLLED_FOR (i, 8) {
                    weights.numbers[i] =
                        low_nibbles(bytes[i] >> (4 * k)) | ((fifth_bits[i] << (4 - k)) & four_times(0x10));
                }
                use(weights);
            }
            UNROLLED_FOR (i, 8) fifth_bits[i] >>= 2;
        }
    }
};

// Q6_K has 64 bytes of nibbles for each four blocks: two blocks in the low nibbles, two in the high. Then come 32 bytes
// for each four blocks with the top two bits, lowest first, then 16 signed factors and a scale. The bias is 32.
struct Q6K {
    using Weights = ByteWeights<32, 2, false>;
    static constexpr Index kBlocks = 8, kBytes = 210;

    static void read(Units units, const auto& use) {
        const Floats scale = units.trailing_scales(kBytes);
        auto&& factors = units.sixteen_at(192);
        ROLLED_FOR (quarter, 4) {
            const Index four = quarter / 2;  // Which four blocks.
            const Index half = quarter % 2;
            const std::array nibbles = {units.sixteen_at((64 * four) + (16 * half)),
                                        units.sixteen_at((64 * four) + 32 + (16 * half))};
            auto&& tops = units.sixteen_at(128 + (16 * quarter));
            UNROLLED_FOR (k, 4) {
                Weights weights;
                weights.scales = signed_byte(factors[(2 * four) + (k / 2)], (k % 2 * 2) + half) * scale;
                UNROLLED_FOR (i, 4) {
                    const Integers top = k == 3 ? tops[i] >> 2 : tops[i] << (4 - (2 * k));
                    weights.numbers[i] = low_nibbles(nibbles[k % 2][i] >> (k / 2 * 4)) | (top & four_times(0x30));
                }
                use(weights);
            }
        }
    }
};

// Q3_K has 32 bytes whose bit b is the third bit of a number in block b, then 32 bytes for each four blocks with the
// low two bits. The numbers' bias is 4. Then come the 16 factors, with a bias of 32, as 8 bytes of nibbles and 4 of top
// bits, and a scale.
struct Q3K {
    using Weights = ByteWeights<4, 2, false>;
    static constexpr Index kBlocks = 8, kBytes = 110;

    static void read(Units units, const auto& use) {
        const Floats scale = units.trailing_scales(kBytes);
        auto&& packed = units.sixteen_at(92);
        Four<Integers> factors;
        UNROLLED_FOR (i, 4) {
            factors[i] = low_nibbles(packed[1 + (i % 2)] >> (i / 2 * 4)) | ((packed[3] >> (2 * i)) & four_times(3))
                                                                               << 4;
            factors[i] = as<Integers>(as<Bytes>(factors[i]) - 32);
        }
        const std::array third_bits = {units.sixteen_at(0), units.sixteen_at(16)};
        ROLLED_FOR (quarter, 4) {
            const Index four = quarter / 2;
            const Index half = quarter % 2;
            auto&& pairs = units.sixteen_at(32 + (16 * quarter));
            Four<Integers> thirds;
            UNROLLED_FOR (i, 4) thirds[i] = third_bits[half][i] >> (4 * four);
            UNROLLED_FOR (k, 4) {
                Weights weights;
                weights.scales = signed_byte(factors[(2 * four) + (k / 2)], (k % 2 * 2) + half) * scale;
                UNROLLED_FOR (i, 4) {
                    const Integers top = k == 3 ? thirds[i] >> 1 : thirds[i] << (2 - k);
                    weights.numbers[i] = ((pairs[i] >> (2 * k)) & four_times(3)) | (top & four_times(4));
                }
                use(weights);
            }
        }
    }
};

// IQ4_XS is a scale, 2 bytes with the top two bits of the blocks' factors, 4 with their low nibbles, and the nibbles of
// eight IQ4_NL blocks. The factors have a bias of 32.
struct Iq4Xs {
    using Weights = WideWeights;
    static constexpr Index kBlocks = 8, kBytes = 136;

    static void read(Units units, const auto& use) {
        auto&& header = units.sixteen_at(0);
        const Floats scale = halves_to_floats(header[0])[0];
        Eight<Floats> scales;
        UNROLLED_FOR (block, 8) {
            const Integers factor = ((header[1] >> (4 * block)) & 0x0F) | ((header[0] >> (12 + (2 * block))) & 0x30);
            scales[block] = to_floats(factor - 32) * scale;
        }
        ROLLED_FOR (block, 8) use(iq4_weights(units.sixteen_at(8 + (16 * block)), scales[block]));
    }
};

}  // namespace reprise::kernels::REPRISE_SET
