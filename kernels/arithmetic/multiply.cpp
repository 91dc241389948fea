// One thread's part of a matmul. With quantized weights, each result adds its blocks in the same order, whatever the
// number of tokens and the instruction set.
#include "float_formats.h"
#include "grid_formats.h"
#include "k_formats.h"
#include "own_routines.h"

namespace reprise::kernels::REPRISE_SET {
namespace {

// Up to this many tokens, weights go from memory straight to the registers.
constexpr Index kFewTokens = 4;
constexpr Index kFewTokensForFloats = 8;
// With more, they are unpacked into a panel. A pass over that takes this many vectors of rows, and up to so many
// tokens.
constexpr Index kPassVectors = 2;
constexpr Index kPassRows = kPassVectors * kLanes;
constexpr Index kPassTokens = kHasVnni ? 6 : 5;  // Without VNNI, the products need registers too.
// These sizes keep a panel in the L2 cache, and the activations of a pass in L1.
constexpr Index kPanelBytes = Index{176} * 1024;
constexpr Index kPassBytes = Index{24} * 1024;
// With up to this many passes, a panel has only the rows of one, so that fetching and multiplying overlap closely.
constexpr Index kFewPasses = 7;

template <class Weights>
constexpr bool kHasTwoForms = !std::is_same_v<Weights, InPanel<Weights>>;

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

template <class Format, Index Tokens>
[[gnu::flatten, gnu::noinline]] void multiply_few(const Rows rows, const Streams<kLanes> streams, const Token* tokens) {
    using Weights = Format::Weights;
    constexpr Index kUnitSteps = Format::kBlocks * Weights::Inputs::kParts;
    constexpr Index kTurnBytes = divide_up(kLanes * Format::kBytes, kUnitSteps);
    // Where a panel takes the activations in another form, that comes first.
    constexpr Index kSkipped = kHasTwoForms<Weights> ? kBlockBytes<typename InPanel<Weights>::Inputs> : 0;
    auto&& starts = inputs_at<typename Weights::Inputs, Tokens>(tokens, rows.width / kBlock * kSkipped);
    for (Index row = rows.first; row < rows.end; row += kLanes) {
        const RowSet set = streams.rows_for(row);
        const Units first{rows.matrix + (set.first * rows.row_bytes), set.apart * rows.row_bytes};
        Grid<typename Weights::Total, Tokens, 1> totals{};
        std::size_t step = 0;
        ROLLED_FOR(unit, rows.width / kBlock / Format::kBlocks) {
            const Units units{first.first + (unit * Format::kBytes), first.row_bytes};
            Format::read(units, [&](const Weights& weights) {
                // The lanes take turns to fetch what they will read in that many steps.
                const std::byte* stream = first.row(static_cast<Index>(step % kLanes));
                prefetch(stream + (step / kLanes * kLanes * Format::kBytes / kUnitSteps) + kStreamLead, kTurnBytes);
                auto inputs = starts;
                UNROLLED_FOR (t, Tokens) inputs[t] += step;
                Weights::template add_products<Tokens, 1>(&weights, inputs, totals);
                ++step;
            });
        }
        UNROLLED_FOR (t, Tokens) set.write(as_floats(totals[t][0]), tokens[t].results);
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
[[gnu::flatten, gnu::noinline]] void unpack(const Rows rows, const Patch patch,
                                            InPanel<typename Format::Weights>* panel) {
    for (Index row = 0; row < patch.rows; row += kLanes) {
        auto* to = panel + (row / kPassRows * patch.blocks * Format::Weights::Inputs::kParts * kPassVectors) +
                   (row % kPassRows / kLanes);
        const std::byte* start = rows.matrix + ((patch.first_row + row) * rows.row_bytes) +
                                 (patch.first_block / Format::kBlocks * Format::kBytes);
        ROLLED_FOR(unit, patch.blocks / Format::kBlocks) {
            Format::read({start + (unit * Format::kBytes), rows.row_bytes}, [&](const auto& read) {
                auto&& weights = for_panel(read);
                // An assignment would become a string instruction, which is slow to start.
                UNROLLED_FOR (i, Index{sizeof(weights) / sizeof(Integers)})
                    store(reinterpret_cast<Integers*>(to) + i,
                          load<Integers>(reinterpret_cast<const Integers*>(&weights) + i));
                to += kPassVectors;
            });
        }
    }
}

template <class Weights, Index Tokens>
[[gnu::flatten, gnu::noinline]] Lookahead pass(const Patch patch, const Weights* panel, const Token* tokens,
                                               Lookahead ahead) {
    auto&& starts =
        inputs_at<typename Weights::Inputs, Tokens>(tokens, patch.first_block * kBlockBytes<typename Weights::Inputs>);
    for (Index row = patch.first_row; row < patch.first_row + patch.rows; row += kPassRows) {
        Grid<typename Weights::Total, Tokens, kPassVectors> totals;
        for_grid<Tokens, kPassVectors>([&](Index t, Index v) {
            totals[t][v] = typename Weights::Total{};
            if (patch.first_block > 0) totals[t][v] += load(tokens[t].results + row + (v * kLanes));
        });
        ROLLED_FOR(part, patch.blocks * Weights::Inputs::kParts) {
            auto inputs = starts;
            UNROLLED_FOR (t, Tokens) inputs[t] += part;
            ahead.advance();
            Weights::template add_products<Tokens, kPassVectors>(panel, inputs, totals);
            panel += kPassVectors;
        }
        for_grid<Tokens, kPassVectors>(
            [&](Index t, Index v) { store(tokens[t].results + row + (v * kLanes), as_floats(totals[t][v])); });
    }
    return ahead;
}

template <class Weights>
using Unpack = void (*)(Rows rows, Patch patch, Weights* panel);

template <class Weights>
void multiply_many(const Rows& rows, std::span<const Token> tokens, Unpack<Weights> unpack_patch) {
    constexpr Index kParts = Weights::Inputs::kParts;
    constexpr Index kUnitBlocks = 8;  // No format has more.
    constexpr Index kMaxBlocks =
        kPassBytes / kPassTokens / kParts / sizeof(typename Weights::Inputs) / kUnitBlocks * kUnitBlocks;
    constexpr Index kPanelWeights = kPanelBytes / sizeof(Weights);
    static_assert(kMaxBlocks * kParts * kPassVectors <= kPanelWeights);
    alignas(kCacheLine) std::array<Weights, kPanelWeights> panel;
    const Index passes = divide_up(std::ssize(tokens), kPassTokens);
    const Index all_blocks = rows.width / kBlock;
    const Index blocks = round_up(divide_up(all_blocks, divide_up(all_blocks, kMaxBlocks)), kUnitBlocks);
    const Index panel_rows = kPassRows * (passes <= kFewPasses ? 1 : kPanelWeights / (blocks * kParts * kPassVectors));
    for (Index row = rows.first; row < rows.end; row += panel_rows) {
        const Index count = std::min(panel_rows, rows.end - row);
        Lookahead ahead{rows.matrix + ((row + count) * rows.row_bytes),
                        divide_up(kPassRows * rows.row_bytes, all_blocks * kParts * passes)};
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
    constexpr bool kAreFloats = requires { Format::read_along; };
    const bool are_many = std::ssize(tokens) > (kAreFloats ? kFewTokensForFloats : kFewTokens);
    Rows rest = rows;
    if (are_many) {
        Rows whole = rows;
        whole.end = rest.first = rows.end - ((rows.end - rows.first) % kPassRows);
        multiply_many(whole, tokens, unpack<Format>);
    }
    if (rest.first == rest.end) return;
    if constexpr (kAreFloats) {
        multiply_floats<Format>(rest, {rows.total, !are_many}, tokens);
    } else {
        in_passes<kFewTokens>(tokens, [&](auto size, const Token* some) {
            multiply_few<Format, size>(rest, {rows.total, !are_many}, some);
        });
    }
}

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
        case GGML_TYPE_F16: return &kMultiplier<ShortFloats<false>>;
        case GGML_TYPE_BF16: return &kMultiplier<ShortFloats<true>>;
        default: return nullptr;
    }
}

}  // namespace reprise::kernels::REPRISE_SET
