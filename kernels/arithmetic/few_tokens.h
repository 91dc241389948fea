// With few tokens, weights go from memory straight to the registers.
#pragma once

#include "passes.h"
#include "streams.h"
#include "unpacking.h"

namespace reprise::kernels::REPRISE_SET {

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
        ROLLED_FOR (unit, rows.width / kBlock / Format::kBlocks) {
            const Units units{first.first + (unit * Format::kBytes), first.row_bytes};
            Format::read(units, [&](const Weights& weights) {
                // The lanes take turns to fetch what they will read in that many steps.
                const std::byte* stream = first.row(static_cast<Index>(step % kLanes));
                prefetch(stream + (step / kLanes * kLanes * Format::kBytes / kUnitSteps) + kStreamLead, kTurnBytes);
                auto inputs = starts;
                UNROLLED_FOR (t, Tokens) inputs[t] += step;
                Weights::template add_products<Tokens, 1>(&weights, inputs, totals);
                ++step;
                if constexpr (std::is_same_v<Weights, FloatWeights>) {
                    if (step % Weights::kExactBlocks != 0) return;
                    UNROLLED_FOR (t, Tokens) {
                        const Floats so_far = as_floats(std::exchange(totals[t][0], DoubleSums{}));
                        totals[t][0] += so_far;
                    }
                }
            });
        }
        UNROLLED_FOR (t, Tokens) set.write(as_floats(totals[t][0]), tokens[t].results);
    }
}

}  // namespace reprise::kernels::REPRISE_SET
