// With many tokens, weights are unpacked once, into a panel in the CPU's cache.
#pragma once

#include "passes.h"
#include "unpacking.h"

namespace reprise::kernels::REPRISE_SET {

// A pass over a panel takes this many vectors of rows, and up to so many tokens.
inline constexpr Index kPassVectors = 2;
inline constexpr Index kPassRows = kPassVectors * kLanes;
inline constexpr Index kPassTokens = kHasVnni ? 6 : 5;  // Without VNNI, the products need registers too.
// These sizes keep a panel in the L2 cache, and the activations of a pass in L1.
inline constexpr Index kPanelBytes = Index{176} * 1024;
inline constexpr Index kPassBytes = Index{24} * 1024;
// With up to this many passes, a panel has only the rows of one, so that fetching and multiplying overlap closely.
inline constexpr Index kFewPasses = 7;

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
        ROLLED_FOR (unit, patch.blocks / Format::kBlocks) {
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
        ROLLED_FOR (part, patch.blocks * Weights::Inputs::kParts) {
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
    constexpr bool kAreFloats = std::is_same_v<Weights, FloatWeights>;
    static_assert(!kAreFloats || kMaxBlocks == FloatWeights::kExactBlocks);
    const Index blocks =
        kAreFloats ? kMaxBlocks : round_up(divide_up(all_blocks, divide_up(all_blocks, kMaxBlocks)), kUnitBlocks);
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

}  // namespace reprise::kernels::REPRISE_SET
