// The weight types that are floats.
#pragma once

#include "streams.h"
#include "unpacking.h"

namespace reprise::kernels::REPRISE_SET {

// ggml rounds nothing here but its sums, so it takes short chains and double precision to have the smaller error.
struct F32 {
    using Weights = FloatWeights<kBlock / 2, DoubleSums>;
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

template <bool IsBrainFloat>
struct ShortFloats {
    using Weights = FloatWeights<kBlock, Floats>;
    static constexpr Index kBlocks = 1, kBytes = 64;

    static void read(Units units, const auto& use) {
        Weights weights;
        UNROLLED_FOR (part, 4) {
            auto&& pairs = units.sixteen_at(16 * part);
            UNROLLED_FOR (i, 4) {
                auto&& values = IsBrainFloat ? std::array{as<Floats>(pairs[i] << 16), as<Floats>(pairs[i] & 0xFFFF0000)}
                                             : halves_to_floats(pairs[i]);
                UNROLLED_FOR (k, 2) weights.values[(8 * part) + (2 * i) + k] = values[k];
            }
        }
        use(weights);
    }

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

// For few tokens it does not pay to turn floats so that a lane holds a row. A vector then runs along a row.
template <class Format>
void multiply_floats(const Rows& rows, Streams<4> streams, std::span<const Token> tokens) {
    for (Index row = rows.first; row < rows.end; row += 4) {
        const RowSet set = streams.rows_for(row);
        const Units four{rows.matrix + (set.first * rows.row_bytes), set.apart * rows.row_bytes};
        for (std::size_t token = 0; token < tokens.size(); token += 2) {
            const bool is_pair = token + 1 < tokens.size();
            const auto multiply = is_pair ? multiply_along<Format, 2> : multiply_along<Format, 1>;
            const auto sums = as<Each<FourFloats, 2>>(multiply(four, rows.width, &tokens[token]));
            for (std::size_t t = 0; t < (is_pair ? 2U : 1U); ++t) set.write(sums[t], tokens[token + t].results);
        }
    }
}

}  // namespace reprise::kernels::REPRISE_SET
