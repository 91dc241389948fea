// A token's activations, a block at a time, in the forms that dots.h multiplies by. Each form but the floats has the
// same whole numbers and scale, so the form never changes a result.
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

// For weights that are held as their value plus `Bias`, which makes them unsigned. A block is summed in `Runs` parts.
template <std::uint32_t Bias, Index Runs>
struct ByteInputs {
    std::array<std::uint32_t, 8> numbers;
    std::array<std::uint32_t, Runs> starts;  // What a sum of products starts with to cancel the bias.
    float scale;
    float sum;  // Of the block's values.

    static auto fields(const RoundedBlocks& blocks) {
        std::array<Integers, 8 + Runs + 2> fields{};
        Integers sum{};
        for (Index run = 0; run < Runs; ++run) {
            std::array<Integers, 2> pairs{};
            for (Index i = run * 8 / Runs; i < (run + 1) * 8 / Runs; ++i) {
                const Integers* four = &blocks.numbers[4 * i];
                fields[i] = (two_shorts(four[0], four[2]) & 0x00FF00FF) | (two_shorts(four[1], four[3]) & 0x00FF00FF) << 8;
                pairs[0] += four[0] + four[1];
                pairs[1] += four[2] + four[3];
            }
            fields[8 + run] = kHasVnni ? (pairs[0] + pairs[1]) * -Bias : two_shorts(pairs[0] * -Bias, pairs[1] * -Bias);
            sum += pairs[0] + pairs[1];
        }
        fields[8 + Runs] = as<Integers>(blocks.scales);
        fields[8 + Runs + 1] = as<Integers>(blocks.scales * to_floats(sum));
        return fields;
    }
};

// For weights that are held as 256 times their value, in 16 bits. The even of four values come before the odd ones.
struct ShortInputs {
    std::array<std::uint32_t, 16> numbers;
    float scale;

    static auto fields(const RoundedBlocks& blocks) {
        std::array<Integers, 17> fields;
        for (Index i = 0; i < 16; ++i) {
            const Index first = (i / 2 * 4) + (i % 2);
            fields[i] = two_shorts(blocks.numbers[first], blocks.numbers[first + 2]);
        }
        fields[16] = as<Integers>(blocks.scales / 256);
        return fields;
    }
};

struct FloatInputs {
    std::array<float, kBlock> values;
};

template <class Inputs>
void quantize(const float* row, Index width, std::byte* inputs) {
    if constexpr (std::is_same_v<Inputs, FloatInputs>) {
        std::memcpy(inputs, row, width * sizeof(float));
    } else {
        for (Index first = 0; first < width / kBlock; first += kLanes) {
            const Index blocks = std::min(kLanes, (width / kBlock) - first);
            const auto fields = Inputs::fields(round_blocks(row + (first * kBlock), blocks));
            static_assert(sizeof(fields) == kLanes * sizeof(Inputs));
            for (Index block = 0; block < blocks; ++block) {
                std::byte* to = inputs + ((first + block) * sizeof(Inputs));
                UNROLLED_FOR (i, Index{sizeof(Inputs) / 4}) store(to + (4 * i), fields[i][block]);
            }
        }
    }
}

}  // namespace reprise::kernels::REPRISE_SET
