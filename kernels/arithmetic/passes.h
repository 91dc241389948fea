// A pass takes some weights through as many tokens as the registers can hold sums for.
#pragma once

#include "dots.h"

namespace reprise::kernels::REPRISE_SET {

template <class Weights>
inline constexpr bool kHasTwoForms = !std::is_same_v<Weights, InPanel<Weights>>;

template <class Inputs, Index Tokens>
Each<const Inputs*, Tokens> inputs_at(const Token* tokens, Index offset) {
    Each<const Inputs*, Tokens> inputs;
    UNROLLED_FOR (t, Tokens) inputs[t] = reinterpret_cast<const Inputs*>(tokens[t].inputs + offset);
    return inputs;
}

// Calls `work` with the constant that equals `count`.
template <Index Most>
void with_constant(Index count, const auto& work) {
    if (count == Most) {
        work(std::integral_constant<Index, Most>());
    } else if constexpr (Most > 1) {
        with_constant<Most - 1>(count, work);
    }
}

// Splits the tokens evenly into the fewest passes.
template <Index Most>
void in_passes(std::span<const Token> tokens, const auto& pass) {
    for (Index passes = divide_up(std::ssize(tokens), Most); passes > 0; --passes) {
        const Index count = divide_up(std::ssize(tokens), passes);
        with_constant<Most>(count, [&](auto constant) { pass(constant, tokens.data()); });
        tokens = tokens.subspan(count);
    }
}

}  // namespace reprise::kernels::REPRISE_SET
