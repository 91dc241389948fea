// The gated delta net. For each token, a row of a head's state decays, then moves along the key so that its dot product
// with the key nears the value. Its dot product with the query is the output. Rows are independent.
#include <algorithm>
#include <cmath>

#include "../sets/vectors.h"
#include "own_routines.h"

namespace reprise::kernels::REPRISE_SET {
namespace {

constexpr Index kChunk = 4;

// The dot products of four vectors that are `stride` apart: first with `key`, then with `query`.
std::array<FourFloats, 2> dots_with(const float* four, Index stride, const float* key, const float* query, Index size) {
    Eight<Floats> sums{};
    _Pragma("GCC unroll 2") for (Index i = 0; i < size; i += kLanes) {
        const Floats keys = load(key + i);
        const Floats queries = load(query + i);
        UNROLLED_FOR (r, 4) {
            const Floats values = settled(load(four + (r * stride) + i));
            sums[r] = multiply_add(values, keys, sums[r]);
            sums[r + 4] = multiply_add(values, queries, sums[r + 4]);
        }
    }
    const EightFloats products = sum_each(sums);
    return {_mm256_castps256_ps128(products), _mm256_extractf128_ps(products, 1)};
}

// What the tokens of a chunk make of each other, which is the same for all rows.
template <Index Tokens>
struct Chunk {
    Chunk(const Slab& slab, Index first) {
        for (Index t = 0; t < Tokens; ++t) {
            const float decay = std::exp(*slab.log_decays.at(first + t));
            for (Index earlier = 0; earlier < t; ++earlier) since[earlier] *= decay;
            since[t] = 1;
            decays[t] = t == 0 ? decay : decays[t - 1] * decay;
            const auto dots = dots_with(slab.keys.at(first), Tokens == 1 ? 0 : slab.keys.stride,
                                        slab.keys.at(first + t), slab.queries.at(first + t), slab.size);
            for (Index earlier = 0; earlier <= t; ++earlier) {
                on_key[t][earlier] = dots[0][earlier] * since[earlier];
                on_query[t][earlier] = dots[1][earlier] * since[earlier];
            }
        }
    }

    std::array<float, Tokens> decays;  // From the chunk's start to each token.
    std::array<float, Tokens> since;   // From each token to the chunk's end.
    // What an earlier token's step adds to a row's dot products with a token's key and query.
    std::array<std::array<float, Tokens>, Tokens> on_key;
    std::array<std::array<float, Tokens>, Tokens> on_query;
};

// Takes the rows through a chunk of tokens, but writes them only once. `after` may alias `before`. All dot products
// come first, so that no update waits for a sum.
template <Index Tokens>
[[gnu::flatten, gnu::noinline]] void advance_by(const Slab slab, Index first, const float* before, float* after) {
    const Index size = slab.size;
    const float scale = 1 / std::sqrt(static_cast<float>(size));
    const Chunk<Tokens> chunk(slab, first);
    std::array<std::array<std::array<FourFloats, 2>, Tokens>, kSlabRows / 4> dots;
    for (Index row = 0; row < slab.rows; row += 4) {
        if (Tokens == 1) prefetch(before + ((row + kSlabRows) * size), 4 * size * Index{sizeof(float)});
        ROLLED_FOR (t, Tokens)
            dots[row / 4][t] =
                dots_with(before + (row * size), size, slab.keys.at(first + t), slab.queries.at(first + t), size);
    }
    std::array<std::array<float, kSlabRows>, Tokens> moves;
    for (Index row = 0; row < slab.rows; row += 4) {
        std::array<FourFloats, Tokens> steps;
        UNROLLED_FOR (t, Tokens) {
            FourFloats missing = _mm_fnmadd_ps(dots[row / 4][t][0], _mm_set1_ps(chunk.decays[t]),
                                               load<FourFloats>(slab.values.at(first + t) + row));
            UNROLLED_FOR (j, t) missing = _mm_fnmadd_ps(steps[j], _mm_set1_ps(chunk.on_key[t][j]), missing);
            steps[t] = missing * *slab.rates.at(first + t);
            FourFloats output = steps[t] * chunk.on_query[t][t];
            UNROLLED_FOR (j, t) output = _mm_fmadd_ps(steps[j], _mm_set1_ps(chunk.on_query[t][j]), output);
            output = _mm_fmadd_ps(dots[row / 4][t][1], _mm_set1_ps(chunk.decays[t]), output);
            store(slab.outputs.at(first + t) + row, output * scale);
            store(&moves[t][row], steps[t] * chunk.since[t]);
        }
    }
    constexpr Index kRows = Tokens == 1 ? 4 : 2;
    const Floats decay = all(chunk.decays.back());
    for (Index row = 0; row < slab.rows; row += kRows) {
        std::array<std::array<Floats, Tokens>, kRows> move;
        UNROLLED_FOR (r, kRows) {
            UNROLLED_FOR (t, Tokens) move[r][t] = all(moves[t][row + r]);
        }
        _Pragma("GCC unroll 2") for (Index i = 0; i < size; i += kLanes) {
            std::array<Floats, Tokens> keys;
            UNROLLED_FOR (t, Tokens) keys[t] = settled(load(slab.keys.at(first + t) + i));
            UNROLLED_FOR (r, kRows) {
                Floats change = move[r][0] * keys[0];
                UNROLLED_FOR (t, Tokens - 1) change = multiply_add(move[r][t + 1], keys[t + 1], change);
                const Index at = ((row + r) * size) + i;
                store(after + at, multiply_add(load(before + at), decay, change));
            }
        }
    }
}

// Most rollback states are never read, so non-temporal stores save fetching the memory that they overwrite.
void put_away(const float* from, float* to, Index count) {
    for (Index i = 0; i < count; i += kLanes) stream(to + i, load(from + i));
}

}  // namespace

void advance(const Slab& slab) {
    const float* before = slab.before;
    float* after = slab.after[0] + slab.offset;
    // A chunk has only its last state, so the tokens whose states are kept for a rollback go one by one.
    const Index unkept = slab.tokens - std::ssize(slab.after) + 1;
    for (Index token = 0; token < slab.tokens; before = after) {
        const Index count = token + kChunk <= unkept ? kChunk : 1;
        for (Index ahead = token + kChunk; ahead < std::min(slab.tokens, token + kChunk + count); ++ahead) {
            prefetch(slab.queries.at(ahead), slab.size * Index{sizeof(float)});
            prefetch(slab.keys.at(ahead), slab.size * Index{sizeof(float)});
            prefetch(slab.values.at(ahead), slab.rows * Index{sizeof(float)});
            prefetch(slab.outputs.at(ahead), slab.rows * Index{sizeof(float)});
            prefetch(slab.log_decays.at(ahead), 1);
            prefetch(slab.rates.at(ahead), 1);
        }
        if (count == 1) {
            advance_by<1>(slab, token, before, after);
        } else {
            advance_by<kChunk>(slab, token, before, after);
        }
        token += count;
        if (const Index later = slab.tokens - token; later > 0 && later < std::ssize(slab.after))
            put_away(after, slab.after[later] + slab.offset, slab.rows * slab.size);
    }
    _mm_sfence();
}

}  // namespace reprise::kernels::REPRISE_SET
