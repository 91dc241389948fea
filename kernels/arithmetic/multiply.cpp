// One thread's part of a matmul. Each result adds its blocks in the same order, whatever the number of tokens and the
// instruction set.
#include "grid_formats.h"
#include "k_formats.h"
#include "own_routines.h"
#include <cstdlib>

namespace reprise::kernels::REPRISE_SET {
namespace {

Index knob(const char* name, Index usual) { const char* v = getenv(name); return v ? atol(v) : usual; }
#define KNOB(name, usual) ([] { static const Index k = knob(#name, usual); return k; }())

// Up to this many tokens, weights go from memory straight to the registers.
constexpr Index kFewTokens = 4;
// With more, they are unpacked into a panel. A pass over that takes this many vectors of rows, and up to so many tokens.
constexpr Index kPassVectors = 2;
constexpr Index kPassRows = kPassVectors * kLanes;
constexpr Index kPassTokens = 6;
// These sizes keep a panel in the L2 cache, and the activations of a pass in L1.
constexpr Index kPanelBytes = Index{192} * 1024;

template <class Inputs, Index Tokens>
Each<const Inputs*, Tokens> inputs_at(const Token* tokens, Index block) {
    Each<const Inputs*, Tokens> inputs;
    UNROLLED_FOR (t, Tokens) inputs[t] = reinterpret_cast<const Inputs*>(tokens[t].inputs) + block;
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

template <class Format, Index Tokens>
[[gnu::flatten, gnu::noinline]] void multiply_few(const Rows rows, const Token* tokens) {
    using Weights = Format::Weights;
    // The processor's own prefetcher stops at the end of each page.
    const Index kExtraLead = KNOB(LEAD, 2048);
    constexpr Index kBlockBytes = divide_up(kLanes * Format::kBytes, Format::kBlocks);
    const Index row_end = rows.width / kBlock / Format::kBlocks * Format::kBytes;
    for (Index wanted = rows.first; wanted < rows.end; wanted += kLanes) {
        const Index first = std::min(wanted, rows.end - kLanes);  // The last vector may repeat some rows.
        const std::byte* start = rows.matrix + (first * rows.row_bytes);
        const std::byte* ahead = start + (kLanes * rows.row_bytes) + kExtraLead;
        auto&& inputs = inputs_at<typename Weights::Inputs, Tokens>(tokens, 0);
        Grid<Floats, Tokens, 1> totals{};
        ROLLED_FOR (unit, row_end / Format::kBytes) {
            Format::read({start + (unit * Format::kBytes), rows.row_bytes}, [&](const Weights& weights) {
                prefetch(ahead, kBlockBytes);
                ahead += kBlockBytes;
                Weights::template add_products<Tokens, 1>(&weights, inputs, totals);
                UNROLLED_FOR (t, Tokens) ++inputs[t];
            });
        }
        UNROLLED_FOR (t, Tokens) {
            if (first == wanted) {
                store(tokens[t].results + first, totals[t][0]);
                continue;
            }
            const auto lanes = as<Each<float, kLanes>>(totals[t][0]);
            std::copy(lanes.begin() + (wanted - first), lanes.end(), tokens[t].results + wanted);
        }
    }
}

// Some blocks of some rows.
struct Patch {
    Index first_row;
    Index rows;
    Index first_block;
    Index blocks;
};

// Fetches the next panel's weights from memory a little at a time, while this one is multiplied.
struct Lookahead {
    const std::byte* next;
    Index step;

    void advance() {
        for (Index done = 0; done < step; done += kCacheLine) __builtin_prefetch(next + done, 0, 2);
        next += step;
    }
};

template <class Format>
[[gnu::flatten, gnu::noinline]] void unpack(const Rows rows, const Patch patch, typename Format::Weights* panel) {
    for (Index row = 0; row < patch.rows; row += kLanes) {
        auto* to = panel + (row / kPassRows * patch.blocks * kPassVectors) + (row % kPassRows / kLanes);
        const std::byte* start = rows.matrix + ((patch.first_row + row) * rows.row_bytes) +
                                 (patch.first_block / Format::kBlocks * Format::kBytes);
        ROLLED_FOR (unit, patch.blocks / Format::kBlocks) {
            Format::read({start + (unit * Format::kBytes), rows.row_bytes}, [&](const auto& weights) {
                *to = weights;
                to += kPassVectors;
            });
        }
    }
}

template <class Weights, Index Tokens>
[[gnu::flatten, gnu::noinline]] Lookahead pass(const Patch patch, const Weights* panel, const Token* tokens,
                                               Lookahead ahead) {
    auto&& starts = inputs_at<typename Weights::Inputs, Tokens>(tokens, patch.first_block);
    for (Index row = patch.first_row; row < patch.first_row + patch.rows; row += kPassRows) {
        Grid<Floats, Tokens, kPassVectors> totals;
        for_grid<Tokens, kPassVectors>([&](Index t, Index v) {
            totals[t][v] = patch.first_block > 0 ? load(tokens[t].results + row + (v * kLanes)) : Floats{};
        });
        ROLLED_FOR (block, patch.blocks) {
            auto inputs = starts;
            UNROLLED_FOR (t, Tokens) inputs[t] += block;
            ahead.advance();
            Weights::template add_products<Tokens, kPassVectors>(panel, inputs, totals);
            panel += kPassVectors;
        }
        for_grid<Tokens, kPassVectors>(
            [&](Index t, Index v) { store(tokens[t].results + row + (v * kLanes), totals[t][v]); });
    }
    return ahead;
}

template <class Weights>
using Unpack = void (*)(Rows rows, Patch patch, Weights* panel);

template <class Weights>
void multiply_many(const Rows& rows, std::span<const Token> tokens, Unpack<Weights> unpack_patch) {
    const Index kPassBytes = KNOB(PASS, 18) * 1024;
    alignas(kCacheLine) std::array<Weights, kPanelBytes / sizeof(Weights)> panel;
    const Index passes = divide_up(std::ssize(tokens), kPassTokens);
    const bool is_small = passes <= KNOB(SMALL, 4);
    const Index all_blocks = rows.width / kBlock;
    const Index max_blocks = is_small ? KNOB(SMALLK, 20) * 1024 / Index{kPassVectors * sizeof(Weights)}
        : kPassBytes / kPassTokens / Index{sizeof(typename Weights::Inputs)};
    const Index blocks = round_up(divide_up(all_blocks, divide_up(all_blocks, std::max<Index>(8, max_blocks / 8 * 8))), 8);
    const Index panel_rows = is_small ? kPassRows : KNOB(PANEL, 192) * 1024 / Index{sizeof(Weights)} / kPassVectors / blocks * kPassRows;
    for (Index row = rows.first; row < rows.end; row += panel_rows) {
        const Index count = std::min(panel_rows, rows.end - row);
        Lookahead ahead{rows.matrix + ((row + count) * rows.row_bytes),
                        divide_up(kPassRows * rows.row_bytes, all_blocks * passes)};
        for (Index block = 0; block < all_blocks; block += blocks) {
            const Patch patch{row, count, block, std::min(blocks, all_blocks - block)};
            unpack_patch(rows, patch, panel.data());
            in_passes<kPassTokens>(tokens, [&](auto size, const Token* some) {
                ahead = pass<Weights, size>(patch, panel.data(), some, ahead);
            });
        }
    }
}

template <class Format>
void multiply(const Rows& rows, std::span<const Token> tokens) {
    Rows rest = rows;
    if (std::ssize(tokens) > KNOB(FEW, kFewTokens)) {
        Rows whole = rows;
        whole.end = rest.first = rows.end - ((rows.end - rows.first) % kPassRows);
        multiply_many(whole, tokens, unpack<Format>);
    }
    if (rest.first == rest.end) return;
    in_passes<kFewTokens>(tokens, [&](auto size, const Token* some) { multiply_few<Format, size>(rest, some); });
}

template <class Format, class Inputs = Format::Weights::Inputs>
constexpr Multiplier kMultiplier{.block_bytes = sizeof(Inputs), .quantize = quantize<Inputs>, .multiply = multiply<Format>};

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
        case GGML_TYPE_F16: return &kMultiplier<SixteenBitFloats<false>>;
        case GGML_TYPE_BF16: return &kMultiplier<SixteenBitFloats<true>>;
        default: return nullptr;
    }
}

}  // namespace reprise::kernels::REPRISE_SET
