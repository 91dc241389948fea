// The weight types that are floats.
#pragma once

#include "streams.h"
#include "unpacking.h"

namespace reprise::kernels::REPRISE_SET {

struct F32 {
    using Weights = FloatWeights;
    static constexpr Index kBlocks = 1, kBytes = 128;

    static void read(Units units, const auto& use) {
        Weights weights;
        UNROLLED_FOR (part, 8) {
            auto&& values = units.sixteen_at(16 * part);
            UNROLLED_FOR (i, 4) weights.values[(4 * part) + i] = as<Floats>(values[i]);
        }
        use(weights);
    }
};

// F16 and BF16 are not unpacked. With few tokens it would not pay to turn them so that a lane holds a row, and with
// many they must be summed in the same order. So a vector runs along a row.
template <bool IsBrainFloat>
struct ShortFloats {
    static constexpr Index kBytes = 2 * kBlock;

    static Floats read_along(const std::byte* row) {
        return IsBrainFloat ? as<Floats>(load_shorts(row) << 16) : load_halves(row);
    }
};

// Multiplies four rows. The result's lane 4t + r is for token t and row r.
template <class Format, Index Tokens>
[[gnu::flatten, gnu::noinline]] EightFloats multiply_along(Units rows, Index width, const Token* tokens) {
    Eight<Floats> sums{};
    for (Index block = 0; block < width / kBlock; ++block) {
        UNROLLED_FOR (r, 4) prefetch(rows.row(r) + (block * Format::kBytes) + kStreamLead, Format::kBytes);
        UNROLLED_FOR (v, kBlock / kLanes) {
            const Index first = (block * kBlock) + (v * kLanes);
            Each<Floats, Tokens> inputs;
            UNROLLED_FOR (t, Tokens) inputs[t] = settled(load(tokens[t].inputs + (first * sizeof(float))));
            UNROLLED_FOR (r, 4) {
                const Floats weights = Format::read_along(rows.row(r) + (2 * first));
                UNROLLED_FOR (t, Tokens) sums[(4 * t) + r] = multiply_add(weights, inputs[t], sums[(4 * t) + r]);
            }
        }
    }
    return sum_each(sums);
}

template <class Format>
void multiply_floats(const Rows& rows, std::span<const Token> tokens) {
    constexpr std::size_t kGroup = 8;  // These tokens use four rows while those are in the L1 cache.
    const Streams<4> streams(rows.total, true);
    for (std::size_t group = 0; group < tokens.size(); group += kGroup) {
        for (Index row = rows.first; row < rows.end; row += 4) {
            const RowSet set = streams.rows_for(row);
            const Units four{rows.matrix + (set.first * rows.row_bytes), set.apart * rows.row_bytes};
            for (std::size_t token = group; token < std::min(tokens.size(), group + kGroup); token += 2) {
                const bool is_pair = token + 1 < tokens.size();
                const auto multiply = is_pair ? multiply_along<Format, 2> : multiply_along<Format, 1>;
                const auto sums = as<Each<FourFloats, 2>>(multiply(four, rows.width, &tokens[token]));
                for (std::size_t t = 0; t < (is_pair ? 2U : 1U); ++t) set.write(sums[t], tokens[token + t].results);
            }
        }
    }
}

}  // namespace reprise::kernels::REPRISE_SET
