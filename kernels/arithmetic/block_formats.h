// The weight types whose unit is one block.
#pragma once

#include "unpacking.h"

namespace reprise::kernels::REPRISE_SET {

// Q4_0 is a scale and 16 bytes of nibbles with a bias of 8.
struct Q40 {
    using Weights = ByteWeights<0, 1, true>;
    static constexpr Index kBlocks = 1, kBytes = 18;

    static void read(Units units, const auto& use) {
        const Floats scales = units.leading_scales();
        use(Weights{.numbers = split_nibbles(units.sixteen_at(2)), .scales = scales, .offsets = scales * -8});
    }
};

// Q4_1 is a scale, an offset and 16 bytes of nibbles.
struct Q41 {
    using Weights = ByteWeights<0, 1, true>;
    static constexpr Index kBlocks = 1, kBytes = 20;

    static void read(Units units, const auto& use) {
        auto&& header = halves_to_floats(units.sixteen_at(0)[0]);
        use(Weights{.numbers = split_nibbles(units.sixteen_at(4)), .scales = header[0], .offsets = header[1]});
    }
};

inline Eight<Integers> five_bit_numbers(const Four<Integers>& nibbles, Integers fifth_bits) {
    auto&& numbers = split_nibbles(nibbles);
    auto&& tops = spread_bits<0x10>(fifth_bits);
    UNROLLED_FOR (i, 8) numbers[i] |= tops[i];
    return numbers;
}

// Q5_0 is a scale, 4 bytes with the numbers' fifth bits, and 16 of nibbles. The numbers have a bias of 16.
struct Q50 {
    using Weights = ByteWeights<16, 1, false>;
    static constexpr Index kBlocks = 1, kBytes = 22;

    static void read(Units units, const auto& use) {
        auto&& header = units.sixteen_at(0);
        use(Weights{.numbers = five_bit_numbers(units.sixteen_at(6), (header[0] >> 16) | (header[1] << 16)),
                    .scales = halves_to_floats(header[0])[0]});
    }
};

// Q5_1 has an offset after the scale, and no bias.
struct Q51 {
    using Weights = ByteWeights<16, 1, true>;
    static constexpr Index kBlocks = 1, kBytes = 24;

    static void read(Units units, const auto& use) {
        auto&& header = units.sixteen_at(0);
        auto&& floats = halves_to_floats(header[0]);
        use(Weights{.numbers = five_bit_numbers(units.sixteen_at(8), header[1]),
                    .scales = floats[0],
                    .offsets = multiply_add(floats[0], all(16), floats[1])});
    }
};

// Q8_0 is a scale and 32 signed bytes.
struct Q80 {
    using Weights = WideWeights;
    static constexpr Index kBlocks = 1, kBytes = 34;

    static void read(Units units, const auto& use) {
        use(wide_weights(units.thirty_two_at(2), units.leading_scales()));
    }
};

inline WideWeights iq4_weights(const Four<Integers>& nibbles, Floats scales) {
    const __m128i table = _mm_setr_epi8(-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113);
    return wide_weights(looked_up(table, split_nibbles(nibbles)), scales);
}

// IQ4_NL is a scale and 16 bytes of nibbles that index a table.
struct Iq4Nl {
    using Weights = WideWeights;
    static constexpr Index kBlocks = 1, kBytes = 18;

    static void read(Units units, const auto& use) { use(iq4_weights(units.sixteen_at(2), units.leading_scales())); }
};

// MXFP4 is a byte with the exponent of a 32-bit float, and 16 bytes of 4-bit floats.
struct Mxfp4 {
    using Weights = ByteWeights<16, 1, false>;
    static constexpr Index kBlocks = 1, kBytes = 17;

    static void read(Units units, const auto& use) {
        const __m128i doubled = _mm_setr_epi8(16, 17, 18, 19, 20, 22, 24, 28, 16, 15, 14, 13, 12, 10, 8, 4);
        use(Weights{.numbers = looked_up(doubled, split_nibbles(units.sixteen_at(1))),
                    .scales = as<Floats>((units.sixteen_at(0)[0] & 0xFF) << 23) * 0.5F});
    }
};

}  // namespace reprise::kernels::REPRISE_SET
