#include "multiply.h"

#include "formats.h"

namespace reprise::kernels {
namespace {

#ifndef AHEAD
#define AHEAD 2048
#endif
#ifndef TR
#define TR 2
#endif
#ifndef TT
#define TT 4
#endif
#ifndef PANEL
#define PANEL 160
#endif
// The processor's own prefetcher stops at the end of each page.
constexpr Index kPrefetchBytes = AHEAD;
// Unpacked weights stay in the second-level cache, and a tile's inputs in the first.
constexpr Index kPanelBytes = Index{PANEL} * 1024;
constexpr Index kPanelGroups = 16;
constexpr int kTileRows = TR;
constexpr int kTileTokens = TT;

template <class Format>
const std::byte* group_of(const Rows& rows, Index row, Index group) {
    constexpr Index kUnitBytes = Format::kBytes * Format::kUnit / kGroup;
    const Index units = Format::kUnit == kGroup ? group : first_of_group(group, rows.width) / Format::kUnit;
    return rows.matrix + (row * rows.row_bytes) + (units * kUnitBytes);
}

template <int Tokens>
[[gnu::always_inline]] inline Columns<Tokens> advanced(const Columns<Tokens>& inputs, Index groups) {
    Columns<Tokens> later;
    UNROLLED_FOR (t, Tokens) later[t] = inputs[t] + groups;
    return later;
}

// Writes the results of up to eight rows.
void write(float* results, Index count, Floats values, bool adds) {
    if (count >= kLanes) {
        store(results, adds ? load(results) + values : values);
        return;
    }
    for (int i = 0; i < count; ++i) results[i] = (adds ? results[i] : 0) + values[i];
}

// With few tokens, weights go from memory straight to the registers.
template <class Format, int Tokens>
[[gnu::flatten]] void multiply_few(const Rows& given, const Token* tokens) {
    using Weights = Format::Weights;
    const Rows rows = given;
    const Index groups = divide_up(rows.width, kGroup);
    Columns<Tokens> inputs;
    UNROLLED_FOR (t, Tokens) inputs[t] = tokens[t].inputs;
    std::array<Eight<Floats>, Tokens> sums{};
    for (Index first = rows.first; first < rows.end; first += kLanes) {
        const Index count = std::min<Index>(kLanes, rows.end - first);
        for (Index row = 0; row < count; ++row) {
            Tile<Floats, 1, Tokens> totals{};
            for (Index group = 0; group < groups; ++group) {
                const std::byte* stored = group_of<Format>(rows, first + row, group);
                prefetch(stored + kPrefetchBytes, Format::kBytes);
                const Weights weights = Format::read(stored);
                Weights::template add_products<1, Tokens>(&weights, advanced<Tokens>(inputs, group), totals);
            }
            UNROLLED_FOR (t, Tokens) sums[t][row] = totals[0][t];
        }
        for (int t = 0; t < Tokens; ++t) write(tokens[t].results + first, count, sum_each(sums[t]), false);
    }
}

// Unpacked weights: some groups of some rows. Those of a tile's rows lie side by side.
template <class Weights>
struct Panel {
    using Slice = std::array<Weights, kTileRows>;
    std::array<Slice, kPanelBytes / sizeof(Slice)> slices;
    Index first_row;
    Index rows;
    Index first_group;
    Index groups;
};

template <class Format>
[[gnu::flatten]] void unpack(const Rows& rows, Panel<typename Format::Weights>& panel) {
    for (Index row = 0; row < divide_up(panel.rows, kLanes) * kLanes; ++row) {
        const Index source = panel.first_row + std::min(row, panel.rows - 1);
        for (Index group = 0; group < panel.groups; ++group) {
            const std::byte* stored = group_of<Format>(rows, source, panel.first_group + group);
            prefetch(stored + (2 * rows.row_bytes), Format::kBytes);
            panel.slices[(row / kTileRows * panel.groups) + group][row % kTileRows] = Format::read(stored);
        }
    }
}

// With fewer tokens than a tile has, the last is computed again.
template <class Weights>
[[gnu::flatten]] void multiply_panel(const Panel<Weights>& panel, std::span<const Token> tokens) {
    Columns<kTileTokens> inputs;
    UNROLLED_FOR (t, kTileTokens)
        inputs[t] = tokens[std::min<std::size_t>(t, tokens.size() - 1)].inputs + panel.first_group;
    const Index groups = panel.groups;
    const auto* slice = panel.slices.data();
    for (Index first = 0; first < panel.rows; first += kLanes) {
        std::array<Eight<Floats>, kTileTokens> sums;
        for (int row = 0; row < kLanes; row += kTileRows) {
            Tile<Floats, kTileRows, kTileTokens> totals;
            UNROLLED_FOR (r, kTileRows) {
                UNROLLED_FOR (t, kTileTokens) totals[r][t] = Floats{};
            }
            for (Index group = 0; group < groups; ++group, ++slice) {
                Weights::template add_products<kTileRows, kTileTokens>(slice->data(),
                                                                       advanced<kTileTokens>(inputs, group), totals);
            }
            UNROLLED_FOR (r, kTileRows) {
                UNROLLED_FOR (t, kTileTokens) sums[t][row + r] = totals[r][t];
            }
        }
        for (std::size_t t = 0; t < tokens.size(); ++t)
            write(tokens[t].results + panel.first_row + first, panel.rows - first, sum_each(sums[t]),
                  panel.first_group > 0);
    }
}

template <class Format>
void multiply_many(const Rows& rows, std::span<const Token> tokens) {
    Panel<typename Format::Weights> panel;
    const Index groups = divide_up(rows.width, kGroup);
    const Index panel_groups = divide_up(groups, divide_up(groups, kPanelGroups));
    const Index panel_rows = std::ssize(panel.slices) * kTileRows / panel_groups / kLanes * kLanes;
    for (panel.first_row = rows.first; panel.first_row < rows.end; panel.first_row += panel_rows) {
        panel.rows = std::min(panel_rows, rows.end - panel.first_row);
        for (panel.first_group = 0; panel.first_group < groups; panel.first_group += panel_groups) {
            panel.groups = std::min(panel_groups, groups - panel.first_group);
            unpack<Format>(rows, panel);
            for (std::size_t done = 0; done < tokens.size(); done += kTileTokens)
                multiply_panel(panel, tokens.subspan(done, std::min<std::size_t>(kTileTokens, tokens.size() - done)));
        }
    }
}

template <class Format>
void multiply(const Rows& rows, std::span<const Token> tokens) {
    constexpr std::array kFew = {multiply_few<Format, 1>, multiply_few<Format, 2>, multiply_few<Format, 3>,
                                 multiply_few<Format, 4>, multiply_few<Format, 5>, multiply_few<Format, 6>,
                                 multiply_few<Format, 7>, multiply_few<Format, 8>};
    if (tokens.size() > kFew.size()) {
        multiply_many<Format>(rows, tokens);
    } else {
        kFew[tokens.size() - 1](rows, tokens.data());
    }
}

}  // namespace

Multiply multiply_for(ggml_type type) {
    switch (type) {
        case GGML_TYPE_Q4_0: return multiply<Q40>;
        case GGML_TYPE_Q8_0: return multiply<Q80>;
        case GGML_TYPE_Q4_K: return multiply<Q4K>;
        case GGML_TYPE_Q5_K: return multiply<Q5K>;
        case GGML_TYPE_Q6_K: return multiply<Q6K>;
        case GGML_TYPE_IQ4_XS: return multiply<Iq4Xs>;
        default: return nullptr;
    }
}

}  // namespace reprise::kernels
