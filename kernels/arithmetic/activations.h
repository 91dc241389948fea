// A token's activations, in the forms that dots.h multiplies by. Each form but the floats has the same whole numbers
// and scales. A form holds a block in `kParts` parts. With two, the first halves of four blocks come before their
// second halves, since the weight types that need halves store them so.
#pragma once

#include <algorithm>

#include "../sets/vectors.h"

namespace reprise::kernels::REPRISE_SET {

// kLanes blocks that are rounded to bytes, one in each lane.
struct RoundedBlocks {
    std::array<Integers, kBlock> numbers;
    Floats scales;
};

RoundedBlocks round_blocks(const float* values, Index blocks);

inline Integers two_shorts(Integers low, Integers high) { return (low & 0xFFFF) | (high << 16); }

// For weights that are held as their value plus `Bias`, which makes them unsigned.
template <std::uint32_t Bias, Index Parts>
struct ByteInputs {
    static constexpr Index kParts = Parts;
    static constexpr Index kFours = 8 / Parts;

    std::array<std::uint32_t, kFours> numbers;
    std::uint32_t start;  // What a sum of products starts with, to cancel the bias.
    float scale;
    float sum;  // Of the values.

    static auto fields(const Integers* numbers, Floats scales) {
        std::array<Integers, kFours + 3> fields;
        std::array<Integers, 2> pairs{};
        for (Index i = 0; i < kFours; ++i) {
            const Integers* four = numbers + (4 * i);
            fields[i] = (two_shorts(four[0], four[2]) & 0x00FF00FF) | (two_shorts(four[1], four[3]) & 0x00FF00FF) << 8;
            pairs[0] += four[0] + four[1];
            pairs[1] += four[2] + four[3];
        }
        fields[kFours] = kHasVnni ? (pairs[0] + pairs[1]) * -Bias : two_shorts(pairs[0] * -Bias, pairs[1] * -Bias);
        fields[kFours + 1] = as<Integers>(scales);
        fields[kFours + 2] = as<Integers>(scales * to_floats(pairs[0] + pairs[1]));
        return fields;
    }
};

// For weights that are held as 256 times their value, in 16 bits. The even of four values come before the odd ones.
struct ShortInputs {
    static constexpr Index kParts = 1;

    std::array<std::uint32_t, 16> numbers;
    float scale;

    static auto fields(const Integers* numbers, Floats scales) {
        std::array<Integers, 17> fields;
        for (Index i = 0; i < 16; ++i) {
            const Index first = (i / 2 * 4) + (i % 2);
            fields[i] = two_shorts(numbers[first], numbers[first + 2]);
        }
        fields[16] = as<Integers>(scales / 256);
        return fields;
    }
};

struct FloatInputs {
    static constexpr Index kParts = 1;

    std::array<float, kBlock> values;
};

// Writes the first `blocks` of `whole` as a row's blocks from `first` on.
template <class Inputs>
void write_blocks(const RoundedBlocks& whole, Index first, Index blocks, std::byte* inputs) {
    for (Index part = 0; part < Inputs::kParts; ++part) {
        const auto fields = Inputs::fields(&whole.numbers[part * kBlock / Inputs::kParts], whole.scales);
        static_assert(sizeof(fields) == kLanes * sizeof(Inputs));
        for (Index lane = 0; lane < blocks; ++lane) {
            const Index place = ((first + (lane / 4 * 4)) * Inputs::kParts) + (4 * part) + (lane % 4);
            UNROLLED_FOR (i, Index{sizeof(Inputs) / 4})
                store(inputs + (place * sizeof(Inputs)) + (4 * i), fields[i][lane]);
        }
    }
}

template <class... Forms>
inline constexpr Index kBlockBytes = (Index{Forms::kParts * sizeof(Forms)} + ...);

// Writes the whole row in each form, one after the other.
template <class... Forms>
void quantize(const float* row, Index width, std::byte* inputs) {
    for (Index first = 0; first < width / kBlock; first += kLanes) {
        const Index blocks = std::min(kLanes, (width / kBlock) - first);
        const RoundedBlocks whole = round_blocks(row + (first * kBlock), blocks);
        std::byte* form = inputs;
        ((write_blocks<Forms>(whole, first, blocks, form), form += width / kBlock * kBlockBytes<Forms>), ...);
    }
}

}  // namespace reprise::kernels::REPRISE_SET
