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

// A weight is its number less `Bias`, times the scale, plus any offset. Vector i has numbers 4i to 4i+3. Without VNNI,
// the number less the bias must be at most 16 times `Parts` in size.
template <std::uint32_t Bias, Index Parts, bool HasOffsets>
struct ByteWeights {
    using Inputs = ByteInputs<Bias == 0 ? 16 : Bias, Parts>;  // Unbiased weights can share the most common form.
    using Total = Floats;

    Each<Integers, Inputs::kFours> numbers;
    Floats scales;
    [[no_unique_address]] std::conditional_t<HasOffsets, Floats, NoOffsets> offsets;

    template <Index Tokens, Index Vectors>
    static void add_products(const ByteWeights* weights, const Each<const Inputs*, Tokens>& inputs,
                             Grid<Floats, Tokens, Vectors>& totals) {
        Grid<Integers, Tokens, Vectors> sums;
        UNROLLED_FOR (i, Inputs::kFours) {
            for_grid<Tokens, Vectors>([&](Index t, Index v) {
                const Integers before = i > 0 ? sums[t][v] : all_bits(Bias == 0 ? 0 : inputs[t]->start);
                sums[t][v] = add_byte_products(before, weights[v].numbers[i], all_bits(inputs[t]->numbers[i]), i == 0);
            });
        }
        for_grid<Tokens, Vectors>([&](Index t, Index v) {
            Floats& total = totals[t][v];
            if constexpr (HasOffsets) total = multiply_add(weights[v].offsets, all(inputs[t]->sum), total);
            total =
                settled(multiply_add(to_floats(whole_sums(sums[t][v])), weights[v].scales * inputs[t]->scale, total));
        });
    }
};

// Wide weights have numbers that use all of a signed byte.
#if REPRISE_VNNI
using WideWeights = ByteWeights<128, 1, false>;

inline WideWeights wide_weights(const Eight<Integers>& bytes, Floats scales) {
    WideWeights weights;
    weights.scales = scales;
    UNROLLED_FOR (i, 8) weights.numbers[i] = bytes[i] ^ four_times(0x80);
    return weights;
}
#else
// A weight is its signed number times the scale.
struct WideWeights {
    using Inputs = ByteInputs<16, 1>;
    using Total = Floats;

    Eight<Integers> numbers;
    Floats scales;

    template <Index Tokens, Index Vectors>
    static void add_products(const WideWeights* weights, const Each<const Inputs*, Tokens>& inputs,
                             Grid<Floats, Tokens, Vectors>& totals) {
        Grid<Integers, Tokens, Vectors> sums{};
        UNROLLED_FOR (i, 8) {
            for_grid<Tokens, Vectors>([&](Index t, Index v) {
                sums[t][v] =
                    add_signed_products(sums[t][v], weights[v].numbers[i], all_bits(inputs[t]->numbers[i]), i == 0);
            });
        }
        for_grid<Tokens, Vectors>([&](Index t, Index v) {
            totals[t][v] = multiply_add(to_floats(sums[t][v]), weights[v].scales * inputs[t]->scale, totals[t][v]);
        });
    }
};

inline WideWeights wide_weights(const Eight<Integers>& bytes, Floats scales) { return {bytes, scales}; }

// With many tokens, products of whole bytes are faster in 16 bits. Each number is held times 256.
struct ShortWeights {
    using Inputs = ShortInputs;
    using Total = Floats;

    Each<Integers, 16> numbers;
    Floats scales;

    template <Index Tokens, Index Vectors>
    static void add_products(const ShortWeights* weights, const Each<const Inputs*, Tokens>& inputs,
                             Grid<Floats, Tokens, Vectors>& totals) {
        Grid<Integers, Tokens, Vectors> sums{};
        UNROLLED_FOR (i, 16) {
            for_grid<Tokens, Vectors>([&](Index t, Index v) {
                sums[t][v] =
                    add_short_products(sums[t][v], weights[v].numbers[i], all_bits(inputs[t]->numbers[i]), i == 0);
            });
        }
        for_grid<Tokens, Vectors>([&](Index t, Index v) {
            totals[t][v] = multiply_add(to_floats(sums[t][v]), weights[v].scales * inputs[t]->scale, totals[t][v]);
        });
    }
};

inline ShortWeights for_panel(const WideWeights& wide) {
    ShortWeights weights;
    weights.scales = wide.scales;
    UNROLLED_FOR (i, 8) {
        weights.numbers[2 * i] = as<Integers>(as<Shorts>(wide.numbers[i]) << 8);
        weights.numbers[(2 * i) + 1] = wide.numbers[i] & 0xFF00FF00;
    }
    return weights;
}
#endif

// ggml rounds nothing here but its sums, so it takes short chains and double precision to have the smaller error.
struct FloatWeights {
    using Inputs = FloatInputs;
    using Total = DoubleSums;
    static constexpr Index kChain = kBlock / 2;
    // Between panels a total is held as a float. It is rounded after this many blocks, with or without panels.
    static constexpr Index kExactBlocks = 32;

    Each<Floats, kBlock> values;

    template <Index Tokens, Index Vectors>
    static void add_products(const FloatWeights* weights, const Each<const Inputs*, Tokens>& inputs,
                             Grid<Total, Tokens, Vectors>& totals) {
        UNROLLED_FOR (part, kBlock / kChain) {
            Grid<Floats, Tokens, Vectors> sums{};
            UNROLLED_FOR (step, kChain) {
                const Index i = (part * kChain) + step;
                for_grid<Tokens, Vectors>([&](Index t, Index v) {
                    sums[t][v] = settled(multiply_add(weights[v].values[i], all(inputs[t]->values[i]), sums[t][v]));
                });
            }
            for_grid<Tokens, Vectors>([&](Index t, Index v) { totals[t][v] += sums[t][v]; });
        }
    }
};

// The form in which weights are multiplied by many tokens.
template <class Weights>
const Weights& for_panel(const Weights& weights) {
    return weights;  // NOLINT(bugprone-return-const-ref-from-parameter): it is used at once
}
template <class Weights>
using InPanel = std::remove_cvref_t<decltype(for_panel(std::declval<const Weights&>()))>;

inline Floats as_floats(Floats total) { return total; }
inline Floats as_floats(const DoubleSums& total) { return narrowed(total.low, total.high); }

}  // namespace reprise::kernels::REPRISE_SET
