#include "multiply.h"

#include "formats.h"

namespace reprise::kernels {
namespace {

// The processor's own prefetcher stops at the end of each page.
constexpr Index kPrefetchBytes = 3072;
// These sizes keep unpacked weights in the L2 cache, and the activations of a pass over them in L1.
constexpr Index kPanelBytes = Index{160} * 1024;
constexpr Index kPanelGroups = 12;
constexpr Index kPassTokens = 6;

// Some groups of some rows.
struct Patch {
    Index first_row;
    Index rows;
    Index first_group;
    Index groups;
};

template <class Format>
const std::byte* group_of(const Rows& rows, Index row, Index group) {
    constexpr Index kUnitBytes = Format::kBytes * Format::kUnit / kGroup;
    const Index units = Format::kUnit == kGroup ? group : first_of_group(group, rows.width) / Format::kUnit;
    return rows.matrix + (row * rows.row_bytes) + (units * kUnitBytes);
}

// Writes the results of up to eight rows.
void write(float* results, Index count, Floats values, bool adds) {
    if (count == kLanes) {
        store(results, adds ? load(results) + values : values);
        return;
    }
    for (int i = 0; i < count; ++i) results[i] = (adds ? results[i] : 0) + values[i];
}

// `weights` gives a group by its place in the patch.
template <Index Tokens>
[[gnu::flatten, gnu::noinline]] void pass(Patch patch, auto weights, const Token* tokens) {
    Each<const Activations*, Tokens> starts;
    UNROLLED_FOR (t, Tokens) starts[t] = tokens[t].inputs + patch.first_group;
    Each<Eight<Floats>, Tokens> sums{};
    for (Index first = 0; first < patch.rows; first += kLanes) {
        const Index count = std::min<Index>(kLanes, patch.rows - first);
        for (Index row = 0; row < count; ++row) {
            Each<Floats, Tokens> totals{};
            for (Index group = 0; group < patch.groups; ++group) {
                Each<const Activations*, Tokens> inputs;
                UNROLLED_FOR (t, Tokens) inputs[t] = starts[t] + group;
                weights(first + row, group).template add_products<Tokens>(inputs, totals);
            }
            UNROLLED_FOR (t, Tokens) sums[t][row] = totals[t];
        }
        for (Index t = 0; t < Tokens; ++t)
            write(tokens[t].results + patch.first_row + first, count, sum_each(sums[t]), patch.first_group > 0);
    }
}

template <Index Most>
void pass_up_to(const Patch& patch, const auto& weights, std::span<const Token> tokens) {
    if (std::ssize(tokens) >= Most) {
        pass<Most>(patch, weights, tokens.data());
    } else if constexpr (Most > 1) {
        pass_up_to<Most - 1>(patch, weights, tokens);
    }
}

// With few tokens, weights go from memory straight to the registers.
constexpr Index kFewTokens = 8;

template <class Format>
void multiply_few(const Rows& rows, std::span<const Token> tokens) {
    const auto read = [rows](Index row, Index group) {
        const std::byte* stored = group_of<Format>(rows, rows.first + row, group);
        prefetch(stored + kPrefetchBytes, Format::kBytes);
        return Format::read(stored);
    };
    pass_up_to<kFewTokens>({rows.first, rows.end - rows.first, 0, divide_up(rows.width, kGroup)}, read, tokens);
}

template <class Format>
[[gnu::flatten]] void unpack(const Rows& rows, const Patch& patch, typename Format::Weights* panel) {
    const Index ahead = round_up(kPrefetchBytes, rows.row_bytes);
    for (Index row = 0; row < patch.rows; ++row) {
        for (Index group = 0; group < patch.groups; ++group) {
            const std::byte* stored = group_of<Format>(rows, patch.first_row + row, patch.first_group + group);
            prefetch(stored + ahead, Format::kBytes);
            *panel++ = Format::read(stored);
        }
    }
}

template <class Weights>
void multiply_panel(const Patch& patch, const Weights* panel, std::span<const Token> tokens) {
    const auto read = [panel, groups = patch.groups](Index row, Index group) -> const Weights& {
        return panel[(row * groups) + group];
    };
    for (Index done = 0; done < std::ssize(tokens); done += kPassTokens)
        pass_up_to<kPassTokens>(patch, read, tokens.subspan(done));
}

// With more tokens, the weights are unpacked once, a panel at a time.
template <class Format>
void multiply_many(const Rows& rows, std::span<const Token> tokens) {
    using Weights = Format::Weights;
    std::array<Weights, kPanelBytes / sizeof(Weights)> panel;
    const Index groups = divide_up(rows.width, kGroup);
    const Index panel_groups = divide_up(groups, divide_up(groups, kPanelGroups));
    const Index panel_rows = std::ssize(panel) / panel_groups / kLanes * kLanes;
    for (Index row = rows.first; row < rows.end; row += panel_rows) {
        for (Index group = 0; group < groups; group += panel_groups) {
            const Patch patch{row, std::min(panel_rows, rows.end - row), group, std::min(panel_groups, groups - group)};
            unpack<Format>(rows, patch, panel.data());
            multiply_panel(patch, panel.data(), tokens);
        }
    }
}

template <class Format>
void multiply(const Rows& rows, std::span<const Token> tokens) {
    (std::ssize(tokens) <= kFewTokens ? multiply_few<Format> : multiply_many<Format>)(rows, tokens);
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
