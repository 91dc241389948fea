// One thread's part of a matmul. Each result is summed in the same order, whatever the number of tokens.
#include "few_tokens.h"
#include "float_formats.h"
#include "grid_formats.h"
#include "k_formats.h"
#include "many_tokens.h"
#include "own_routines.h"

namespace reprise::kernels::REPRISE_SET {
namespace {

constexpr Index kFewTokens = 4;

// Rows that do not fill a panel's pass go the way of few tokens.
template <class Format>
void multiply(const Rows& rows, std::span<const Token> tokens) {
    const bool are_many = std::ssize(tokens) > kFewTokens;
    Rows rest = rows;
    if (are_many) {
        Rows whole = rows;
        whole.end = rest.first = rows.end - ((rows.end - rows.first) % kPassRows);
        multiply_many(whole, tokens, unpack<Format>);
    }
    if (rest.first == rest.end) return;
    in_passes<kFewTokens>(
        tokens, [&](auto size, const Token* some) { multiply_few<Format, size>(rest, {rows.total, !are_many}, some); });
}

template <bool IsBrainFloat>
constexpr Multiplier kForShortFloats{
    .block_bytes = 0, .quantize = nullptr, .multiply = multiply_floats<ShortFloats<IsBrainFloat>>};

template <class Format, class... Forms>
constexpr Multiplier kQuantizing{kBlockBytes<Forms...>, quantize<Forms...>, multiply<Format>};

template <class Format>
consteval Multiplier multiplier_of() {
    using Weights = Format::Weights;
    if constexpr (std::is_same_v<typename Weights::Inputs, FloatInputs>) {
        return {.block_bytes = 0, .quantize = nullptr, .multiply = multiply<Format>};
    } else if constexpr (kHasTwoForms<Weights>) {
        return kQuantizing<Format, typename InPanel<Weights>::Inputs, typename Weights::Inputs>;
    } else {
        return kQuantizing<Format, typename Weights::Inputs>;
    }
}

template <class Format>
constexpr Multiplier kMultiplier = multiplier_of<Format>();

}  // namespace

const Multiplier* multiplier(ggml_type type) {
    switch (type) {
        case GGML_TYPE_Q4_0: return &kMultiplier<Q40>;
        case GGML_TYPE_Q4_1: return &kMultiplier<Q41>;
        case GGML_TYPE_Q5_0: return &kMultiplier<Q50>;
        case GGML_TYPE_Q5_1: return &kMultiplier<Q51>;
        case GGML_TYPE_Q8_0: return &kMultiplier<Q80>;
        case GGML_TYPE_Q3_K: return &kMultiplier<Q3K>;
        case GGML_TYPE_Q4_K: return &kMultiplier<Q4K>;
        case GGML_TYPE_Q5_K: return &kMultiplier<Q5K>;
        case GGML_TYPE_Q6_K: return &kMultiplier<Q6K>;
        case GGML_TYPE_IQ3_XXS: return &kMultiplier<Iq3Xxs>;
        case GGML_TYPE_IQ3_S: return &kMultiplier<Iq3S>;
        case GGML_TYPE_IQ4_NL: return &kMultiplier<Iq4Nl>;
        case GGML_TYPE_IQ4_XS: return &kMultiplier<Iq4Xs>;
        case GGML_TYPE_MXFP4: return &kMultiplier<Mxfp4>;
        case GGML_TYPE_F32: return &kMultiplier<F32>;
        case GGML_TYPE_F16: return &kForShortFloats<false>;
        case GGML_TYPE_BF16: return &kForShortFloats<true>;
        default: return nullptr;
    }
}

}  // namespace reprise::kernels::REPRISE_SET
