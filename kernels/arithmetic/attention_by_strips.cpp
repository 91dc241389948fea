// Attention for many rows, as in prefill. A lane holds a row, so the softmax never leaves its lane. A strip is a few
// vectors of rows, and is computed against one block of cells.
#include <algorithm>

#include "cells.h"
#include "exponential.h"
#include "own_routines.h"

namespace reprise::kernels::REPRISE_SET {
namespace {

// A strip of this many vectors by so many cells or dimensions has sums that fill the registers.
constexpr Index kStripVectors = 3;
constexpr Index kSumColumns = kLanes == 16 ? 8 : 4;
constexpr Index kStripRows = kStripVectors * kLanes;
using Column = std::array<Floats, kStripVectors>;
using Sums = std::array<Column, kSumColumns>;

struct Strip {
    Index rows;
    std::span<const std::byte* const> masks;
    Column peaks;
    Column weights;
    Column shrinks;  // What the last block's peaks have made of the earlier weights.
    std::array<Column, kCells> scores;
    std::array<Column, kLargestHead> queries;
    std::array<Column, kLargestHead> gathered;
};

// Sums `count` columns, each times a number. The sums take numbers that are `apart` floats from each other, and
// each column takes those `step` floats after the last. If `IsWary`, zeros in the columns are skipped. Otherwise
// another sequence's overflow would reach this row, as zero times infinity.
template <bool IsWary>
Sums combine(const Column* columns, Index count, const float* numbers, Index apart, Index step) {
    Sums sums{};
    _Pragma("GCC unroll 2") for (Index i = 0; i < count; ++i, numbers += step) {
        Column column;
        UNROLLED_FOR (v, kStripVectors) column[v] = settled(columns[i][v]);
        UNROLLED_FOR (c, kSumColumns) {
            const Floats number = all(numbers[c * apart]);
            UNROLLED_FOR (v, kStripVectors) {
                const Floats wary = column[v] == 0 ? Floats{} : number;
                sums[c][v] = multiply_add(column[v], IsWary ? wary : number, sums[c][v]);
            }
        }
    }
    return sums;
}

const float* floats_of(const Cells& plain) { return reinterpret_cast<const float*>(plain.first); }
Index stride_of(const Cells& plain) { return plain.stride / Index{sizeof(float)}; }

[[gnu::flatten, gnu::noinline]] void score(Strip& strip, const Cells keys, const Upcoming upcoming) {
    for (Index cell = 0; cell < kCells; cell += kSumColumns) {
        UNROLLED_FOR (c, kSumColumns) upcoming.fetch(cell + c);
        auto&& sums = combine<false>(strip.queries.data(), keys.size, floats_of(keys) + (cell * stride_of(keys)),
                                     stride_of(keys), 1);
        UNROLLED_FOR (c, kSumColumns) {
            UNROLLED_FOR (v, kStripVectors) strip.scores[cell + c][v] = sums[c][v];
        }
    }
}

bool is_all_zeros(const std::byte* mask) {
    const __m256i bits = load<__m256i>(mask) | load<__m256i>(mask + 32);
    return _mm256_testz_si256(bits, bits) != 0;
}

// A masked cell may hold anything, even NaN, so its score is replaced and not just lowered. Returns whether any was.
bool apply_masks(Strip& strip, Index first_cell) {
    bool hides_any = false;
    for (Index row = 0; row < strip.rows; ++row) {
        const std::byte* mask = strip.masks[row] + (first_cell * kHalf);
        if (is_all_zeros(mask)) continue;
        for (Index cell = 0; cell < kCells; ++cell) {
            const float bias = _cvtsh_ss(load<std::uint16_t>(mask + (cell * kHalf)));
            float* score = reinterpret_cast<float*>(&strip.scores[cell]) + row;
            *score = bias < kNoScore ? bias : *score + bias;
            hides_any |= bias < kNoScore;
        }
    }
    return hides_any;
}

// Turns scores into softmax weights.
[[gnu::flatten]] void weigh(Strip& strip) {
    for (Index v = 0; v < kStripVectors; ++v) {
        Floats peaks = strip.peaks[v];
        for (const Column& scores : strip.scores) peaks = larger(peaks, scores[v]);
        Floats total{};
        for (Column& scores : strip.scores) {
            scores[v] = exponential(scores[v] - peaks);
            total += scores[v];
        }
        strip.shrinks[v] = exponential(strip.peaks[v] - peaks);
        strip.weights[v] = multiply_add(strip.weights[v], strip.shrinks[v], total);
        strip.peaks[v] = peaks;
    }
}

template <bool IsWary>
[[gnu::flatten, gnu::noinline]] void gather(Strip& strip, const Cells values) {
    for (Index i = 0; i < values.size; i += kSumColumns) {
        auto&& sums = combine<IsWary>(strip.scores.data(), kCells, floats_of(values) + i, 1, stride_of(values));
        UNROLLED_FOR (c, kSumColumns) {
            Column& gathered = strip.gathered[i + c];
            UNROLLED_FOR (v, kStripVectors) gathered[v] = multiply_add(gathered[v], strip.shrinks[v], sums[c][v]);
        }
    }
}

bool are_finite(const Cells& plain) {
    Floats sum{};
    for (Index cell = 0; cell < kCells; ++cell) {
        Floats own{};
        for (Index i = 0; i < plain.size; i += kLanes) own += load(floats_of(plain) + (cell * stride_of(plain)) + i);
        sum += own;
    }
    return !has_non_finite(sum);
}

// Spare lanes have queries of zeros and no mask. Their results are not used.
void start(Strip& strip, const AttentionTile& tile, Index first_row) {
    strip.rows = std::min(kStripRows, tile.rows - first_row);
    strip.masks = std::span(tile.masks).subspan(first_row, strip.rows);
    strip.peaks.fill(all(kNoScore));
    strip.weights = {};
    std::fill_n(strip.queries.begin(), tile.keys.size, Column{});
    std::fill_n(strip.gathered.begin(), tile.values.size, Column{});
    for (Index row = 0; row < strip.rows; ++row) {
        auto* queries = reinterpret_cast<float*>(strip.queries.data()) + row;
        const float* query = tile.queries[first_row + row];
        for (Index i = 0; i < tile.keys.size; ++i) queries[i * kStripRows] = query[i] * tile.scale;
    }
}

void finish(const Strip& strip, Index size, float* gathered, RunningSoftmax* softmaxes) {
    for (Index row = 0; row < strip.rows; ++row) {
        softmaxes[row] = {.peak = strip.peaks[row / kLanes][row % kLanes],
                          .weight = strip.weights[row / kLanes][row % kLanes]};
        const auto* from = reinterpret_cast<const float*>(strip.gathered.data()) + row;
        for (Index i = 0; i < size; ++i) gathered[(row * size) + i] = from[i * kStripRows];
    }
}

}  // namespace

void attend_by_strips(const AttentionTile& tile, Attended& attended) {
    std::array<Strip, kTileRows / kStripRows> storage;
    alignas(kCacheLine) PlainBlock plain;
    const std::span strips(storage.data(), divide_up(tile.rows, kStripRows));
    for (Index i = 0; i < std::ssize(strips); ++i) start(strips[i], tile, i * kStripRows);

    for (Index cell = tile.first_cell; cell < tile.end_cell; cell += kCells) {
        std::array<Strip*, kTileRows / kStripRows> seeing;
        std::size_t count = 0;
        for (Strip& strip : strips) {
            const auto sees = [&](const std::byte* mask) { return sees_any(mask + (cell * kHalf)); };
            if (std::ranges::any_of(strip.masks, sees)) seeing[count++] = &strip;
        }
        if (count == 0) continue;

        const Cells keys = made_plain(block_of(tile.keys, cell), plain);
        bool hides_any = false;
        for (std::size_t i = 0; i < count; ++i) {
            const Upcoming values = i == 0 ? upcoming_of(tile.values, cell) : Upcoming();
            score(*seeing[i], keys, i == 1 ? upcoming_of(tile.keys, cell + kCells) : values);
            hides_any |= apply_masks(*seeing[i], cell);
            weigh(*seeing[i]);
        }
        const Cells values = made_plain(block_of(tile.values, cell), plain);
        const auto gather_strip = hides_any && !are_finite(values) ? gather<true> : gather<false>;
        for (Strip* strip : std::span(seeing.data(), count)) gather_strip(*strip, values);
    }
    for (Index i = 0; i < std::ssize(strips); ++i) {
        finish(strips[i], tile.values.size, &attended.gathered[i * kStripRows * tile.values.size],
               &attended.softmaxes[i * kStripRows]);
    }
}

}  // namespace reprise::kernels::REPRISE_SET
