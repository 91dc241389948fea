// A block of weights from each of kLanes rows, and its dot products with some tokens' activations. A lane holds a row,
// so a sum never leaves its lane. The range of a type's numbers decides its form, since without VNNI a sum of products
// must fit 16 bits.
#pragma once

#include "activations.h"

namespace reprise::kernels::REPRISE_SET {

template <class Value, Index Count>
using Each = std::array<Value, Count>;
// By token, then by vector of rows.
template <class Vector, Index Tokens, Index Vectors>
using Grid = Each<Each<Vector, Vectors>, Tokens>;

// Calls `step` with each token and each vector of rows.
template <Index Tokens, Index Vectors>
void for_grid(const auto& step) {
    UNROLLED_FOR (t, Tokens) {
        UNROLLED_FOR (v, Vectors) step(t, v);
    }
}

struct NoOffsets {};

// A weight is its number less `Bias`, times the scale of its run, plus any offset. Vector i has numbers 4i to 4i+3.
// Without VNNI, the number less the bias must be at most 16 times `Runs` in size.
template <std::uint32_t Bias, Index Runs, bool HasOffsets>
struct ByteWeights {
    using Inputs = ByteInputs<Bias == 0 ? 16 : Bias, Runs>;  // Unbiased weights can share the most common form.

    Eight<Integers> numbers;
    Each<Floats, Runs> scales;
    [[no_unique_address]] std::conditional_t<HasOffsets, Floats, NoOffsets> offsets;

    template <Index Tokens, Index Vectors>
    static void add_products(const ByteWeights* weights, const Each<const Inputs*, Tokens>& inputs,
                             Grid<Floats, Tokens, Vectors>& totals) {
        UNROLLED_FOR (run, Runs) {
            Grid<Integers, Tokens, Vectors> sums;
            UNROLLED_FOR (step, 8 / Runs) {
                const Index i = (run * 8 / Runs) + step;
                for_grid<Tokens, Vectors>([&](Index t, Index v) {
                    const Integers before = step > 0 ? sums[t][v] : all_bits(Bias == 0 ? 0 : inputs[t]->starts[run]);
                    sums[t][v] = settled(add_byte_products(before, weights[v].numbers[i], all_bits(inputs[t]->numbers[i])));
                });
            }
            for_grid<Tokens, Vectors>([&](Index t, Index v) {
                const Integers sum = kHasVnni ? sums[t][v] : short_products(sums[t][v], all_bits(0x00010001));
                Floats total = totals[t][v];
                if constexpr (HasOffsets) total = multiply_add(weights[v].offsets, all(inputs[t]->sum), total);
                totals[t][v] = multiply_add(to_floats(sum), weights[v].scales[run] * inputs[t]->scale, total);
            });
        }
    }
};

// A weight is its number, over 256, times the scale. Without VNNI, products of whole bytes are faster in 16 bits.
struct ShortWeights {
    using Inputs = ShortInputs;

    Each<Integers, 16> numbers;
    Floats scales;

    template <Index Tokens, Index Vectors>
    static void add_products(const ShortWeights* weights, const Each<const Inputs*, Tokens>& inputs,
                             Grid<Floats, Tokens, Vectors>& totals) {
        Grid<Integers, Tokens, Vectors> sums;
        UNROLLED_FOR (i, 16) {
            for_grid<Tokens, Vectors>([&](Index t, Index v) {
                const Integers products = short_products(weights[v].numbers[i], all_bits(inputs[t]->numbers[i]));
                sums[t][v] = settled(i == 0 ? products : sums[t][v] + products);
            });
        }
        for_grid<Tokens, Vectors>([&](Index t, Index v) {
            totals[t][v] = multiply_add(to_floats(sums[t][v]), weights[v].scales * inputs[t]->scale, totals[t][v]);
        });
    }
};

// Weights whose numbers use all of a signed byte.
using WideWeights = std::conditional_t<kHasVnni, ByteWeights<128, 1, false>, ShortWeights>;

template <class Weights = WideWeights>
Weights wide_weights(const Eight<Integers>& bytes, Floats scales) {
    Weights weights{.scales = {scales}};
    UNROLLED_FOR (i, 8) {
        if constexpr (kHasVnni) {
            weights.numbers[i] = bytes[i] ^ four_times(0x80);
        } else {
            weights.numbers[2 * i] = as<Integers>(as<Shorts>(bytes[i]) << 8);
            weights.numbers[(2 * i) + 1] = bytes[i] & 0xFF00FF00;
        }
    }
    return weights;
}

struct FloatWeights {
    using Inputs = FloatInputs;

    Each<Floats, kBlock> values;

    template <Index Tokens, Index Vectors>
    static void add_products(const FloatWeights* weights, const Each<const Inputs*, Tokens>& inputs,
                             Grid<Floats, Tokens, Vectors>& totals) {
        Grid<Floats, Tokens, Vectors> sums{};
        UNROLLED_FOR (i, kBlock) {
            for_grid<Tokens, Vectors>([&](Index t, Index v) {
                sums[t][v] = multiply_add(weights[v].values[i], all(inputs[t]->values[i]), sums[t][v]);
            });
        }
        for_grid<Tokens, Vectors>([&](Index t, Index v) { totals[t][v] += sums[t][v]; });
    }
};

}  // namespace reprise::kernels::REPRISE_SET
