// Attention for few rows, as in decode. A quad, which is four rows, is computed against one block of cells. A vector
// runs along a head.
#include <algorithm>
#include <utility>

#include "cells.h"
#include "exponential.h"
#include "own_routines.h"

namespace reprise::kernels::REPRISE_SET {
namespace {

constexpr Index kQuad = 4;
using Scores = std::array<float, kCells>;

template <class Cell>
[[gnu::flatten, gnu::noinline]] void score_quad(const float* queries, const Cells keys, const Upcoming upcoming,
                                                Scores* scores) {
    for (Index cell = 0; cell < kCells; cell += 2) {
        UNROLLED_FOR (k, 2) upcoming.fetch(cell + k);
        const std::byte* unit = keys.first + (cell * keys.stride);
        Eight<Floats> sums{};
        for (Index i = 0; i < keys.size; i += Cell::kRuns * kRun, unit += Cell::kBytes) {
            UNROLLED_FOR (v, Cell::kRuns * kRunVectors) {
                const Floats first = Cell::read(unit, v);
                const Floats second = Cell::read(unit + keys.stride, v);
                UNROLLED_FOR (r, kQuad) {
                    const Floats query = settled(load(queries + (r * keys.size) + i + (v * kLanes)));
                    sums[2 * r] = multiply_add(query, first, sums[2 * r]);
                    sums[(2 * r) + 1] = multiply_add(query, second, sums[(2 * r) + 1]);
                }
            }
        }
        const auto pairs = as<std::array<double, kQuad>>(sum_each(sums));
        UNROLLED_FOR (r, kQuad) store(&scores[r][cell], pairs[r]);
    }
}

// Turns scores into softmax weights, and rescales the gathered values if there is a new maximum.
[[gnu::flatten]] void weigh(Scores& scores, const std::byte* mask, RunningSoftmax& softmax, std::span<float> gathered) {
    std::array<Floats, kCells / kLanes> masked;
    Floats peaks = all(softmax.peak);
    UNROLLED_FOR (i, kCells / kLanes) {
        // A masked cell may hold anything, even NaN, so its score is replaced and not just lowered.
        const Floats bias = load_halves(mask + (i * kLanes * kHalf));
        masked[i] = bias < kNoScore ? bias : load(&scores[i * kLanes]) + bias;
        peaks = larger(peaks, masked[i]);
    }
    if (const float peak = largest_of(peaks); peak > softmax.peak) {
        const float shrink = exponential(all(softmax.peak - peak))[0];
        for (float& value : gathered) value *= shrink;
        softmax = {.peak = peak, .weight = softmax.weight * shrink};
    }
    Floats total{};
    UNROLLED_FOR (i, kCells / kLanes) {
        const Floats weights = exponential(masked[i] - softmax.peak);
        store(&scores[i * kLanes], weights);
        total += weights;
    }
    softmax.weight += sum_of(total);
}

using RunSums = std::array<std::array<Floats, kRunVectors>, kQuad>;

// If `IsWary`, this skips cells of zero weight. Otherwise another sequence's overflow would reach this row, as zero
// times infinity.
template <class Cell, bool IsWary>
RunSums weighted_run(const Scores* weights, const std::byte* unit, Index stride, Index run) {
    RunSums sums{};
    _Pragma("GCC unroll 2") for (Index cell = 0; cell < kCells; ++cell) {
        std::array<Floats, kRunVectors> values;
        UNROLLED_FOR (v, kRunVectors) values[v] = Cell::read(unit + (cell * stride), (run * kRunVectors) + v);
        UNROLLED_FOR (r, kQuad) {
            if (IsWary && weights[r][cell] == 0) continue;
            UNROLLED_FOR (v, kRunVectors) sums[r][v] = multiply_add(all(weights[r][cell]), values[v], sums[r][v]);
        }
    }
    return sums;
}

template <class Cell>
[[gnu::flatten, gnu::noinline]] void gather_quad(const Scores* weights, const Cells values, const Upcoming upcoming,
                                                 float* gathered) {
    const Index fetches = divide_up(kCells * kRun, values.size);
    Index fetched = 0;
    const std::byte* unit = values.first;
    for (Index i = 0; i < values.size; unit += Cell::kBytes) {
        UNROLLED_FOR (run, Cell::kRuns) {
            for (const Index end = std::min(kCells, fetched + fetches); fetched < end; ++fetched)
                upcoming.fetch(fetched);
            auto&& sums = weighted_run<Cell, false>(weights, unit, values.stride, run);
            if (has_non_finite(sums[0][0] + sums[0][kRunVectors - 1])) [[unlikely]]
                sums = weighted_run<Cell, true>(weights, unit, values.stride, run);
            UNROLLED_FOR (r, kQuad) {
                UNROLLED_FOR (v, kRunVectors) {
                    float* to = gathered + (r * values.size) + i + (v * kLanes);
                    store(to, load(to) + sums[r][v]);
                }
            }
            i += kRun;
        }
    }
}

class Quads {
public:
    // Fills the last quad with copies of the last row.
    Quads(const AttentionTile& tile, Attended& attended) : tile_(tile), attended_(attended) {
        const Index size = tile.keys.size;
        const Index filled = round_up(tile.rows, kQuad);
        for (Index i = 0; i < filled; ++i) {
            const float* query = tile.queries[std::min(i, tile.rows - 1)];
            std::transform(query, query + size, &queries_[i * size], [&](float value) { return value * tile.scale; });
            masks_[i] = tile.masks[std::min(i, tile.rows - 1)];
        }
        std::fill_n(attended.gathered.begin(), filled * tile.values.size, 0.0F);
        attended.softmaxes.fill({});
    }

    void visit(Index cell) {
        std::array<Index, kFewRows / kQuad> firsts;
        std::size_t count = 0;
        for (Index row = 0; row < tile_.rows; row += kQuad) {
            const auto sees = [&](const std::byte* mask) { return sees_any(mask + (cell * kHalf)); };
            if (std::ranges::any_of(std::span(&masks_[row], kQuad), sees)) firsts[count++] = row;
        }
        if (count == 0) return;
        const std::span quads(firsts.data(), count);
        const Index size = tile_.values.size;

        for_quads(quads, block_of(tile_.keys, cell), upcoming_of(tile_.values, cell),
                  [&]<class Cell>(Cell, Index row, const Cells& keys, Upcoming upcoming) {
                      score_quad<Cell>(&queries_[row * keys.size], keys, upcoming, &scores_[row]);
                  });
        for (const Index first : quads) {
            for (Index row = first; row < first + kQuad; ++row) {
                weigh(scores_[row], masks_[row] + (cell * kHalf), attended_.softmaxes[row],
                      std::span(attended_.gathered).subspan(row * size, size));
            }
        }
        for_quads(quads, block_of(tile_.values, cell), upcoming_of(tile_.keys, cell + kCells),
                  [&]<class Cell>(Cell, Index row, const Cells& values, Upcoming upcoming) {
                      gather_quad<Cell>(&scores_[row], values, upcoming, &attended_.gathered[row * size]);
                  });
    }

private:
    void for_quads(std::span<const Index> quads, Cells block, Upcoming upcoming, const auto& work) {
        constexpr std::size_t kQuadsWorthConverting = 3;
        if (quads.size() >= kQuadsWorthConverting) block = made_plain(block, plain_);
        with_cell_type(block.type, [&](auto type) {
            for (const Index row : quads) work(type, row, block, std::exchange(upcoming, {}));
        });
    }

    const AttentionTile& tile_;
    Attended& attended_;
    alignas(kCacheLine) std::array<float, kFewRows * kLargestHead> queries_;
    PlainBlock plain_;
    std::array<Scores, kFewRows> scores_;
    std::array<const std::byte*, kFewRows> masks_;
};

}  // namespace

void attend_by_quads(const AttentionTile& tile, Attended& attended) {
    Quads quads(tile, attended);
    for (Index cell = tile.first_cell; cell < tile.end_cell; cell += kCells) quads.visit(cell);
}

}  // namespace reprise::kernels::REPRISE_SET
