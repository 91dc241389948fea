// The gated delta net. For each token, a row of a head's state decays, then moves along the key so that its dot product
// with the key nears the value. Its dot product with the query is the output. Rows are independent.
// Taking several tokens in one go is a little faster, but makes the state depend on how a prompt was batched.
#include <cmath>

#include "../sets/vectors.h"
#include "own_routines.h"

namespace reprise::kernels::REPRISE_SET {
namespace {

constexpr Index kRowsAtOnce = 4;

float dot(const float* a, const float* b, Index size) {
    Floats sum{};
    for (Index i = 0; i < size; i += kLanes) sum = multiply_add(load(a + i), load(b + i), sum);
    return sum_of(sum);
}

// `after` may alias `before`. All dot products come first, so that no update waits for a sum.
[[gnu::flatten]] void advance_one(const Slab slab, Index token, const float* before, float* after) {
    const Index size = slab.size;
    const Index rows = slab.rows;
    const float* keys = slab.keys.at(token);
    const float* queries = slab.queries.at(token);
    const float decay = std::exp(*slab.log_decays.at(token));
    const float scale = 1 / std::sqrt(static_cast<float>(size));
    const float alignment = dot(keys, queries, size);
    std::array<float, kSlabRows> steps;
    for (Index row = 0; row < rows; row += kRowsAtOnce) {
        // The first token finds the state in memory, and fetches the next slab's meanwhile.
        if (token == 0) prefetch(before + ((row + kSlabRows) * size), kRowsAtOnce * size * Index{sizeof(float)});
        Eight<Floats> sums{};
        _Pragma("GCC unroll 2") for (Index i = 0; i < size; i += kLanes) {
            const Floats key = load(keys + i);
            const Floats query = load(queries + i);
            UNROLLED_FOR (r, kRowsAtOnce) {
                const Floats state = settled(load(before + ((row + r) * size) + i));
                sums[r] = multiply_add(state, key, sums[r]);
                sums[r + kRowsAtOnce] = multiply_add(state, query, sums[r + kRowsAtOnce]);
            }
        }
        const EightFloats products = sum_each(sums);
        const __m128 decays = _mm_set1_ps(decay);
        const __m128 step =
            _mm_fnmadd_ps(decays, _mm256_castps256_ps128(products), _mm_loadu_ps(slab.values.at(token) + row)) *
            *slab.rates.at(token);
        _mm_storeu_ps(&steps[row], step);
        _mm_storeu_ps(slab.outputs.at(token) + row,
                      _mm_fmadd_ps(decays, _mm256_extractf128_ps(products, 1), step * alignment) * scale);
    }
    for (Index row = 0; row < rows; row += kRowsAtOnce) {
        std::array<Floats, kRowsAtOnce> step;
        UNROLLED_FOR (r, kRowsAtOnce) step[r] = all(steps[row + r]);
        for (Index i = 0; i < size; i += kLanes) {
            const Floats key = load(keys + i);
            UNROLLED_FOR (r, kRowsAtOnce) {
                const Index at = ((row + r) * size) + i;
                store(after + at, multiply_add(load(before + at), all(decay), step[r] * key));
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
    for (Index token = 0; token < slab.tokens; ++token) {
        if (token + 2 < slab.tokens) {
            prefetch(slab.queries.at(token + 2), slab.size * Index{sizeof(float)});
            prefetch(slab.keys.at(token + 2), slab.size * Index{sizeof(float)});
            prefetch(slab.values.at(token + 2), slab.rows * Index{sizeof(float)});
            prefetch(slab.outputs.at(token + 2), slab.rows * Index{sizeof(float)});
            prefetch(slab.log_decays.at(token + 2), 1);
            prefetch(slab.rates.at(token + 2), 1);
        }
        advance_one(slab, token, before, after);
        before = after;
        if (const Index later = slab.tokens - 1 - token; later > 0 && later < std::ssize(slab.after))
            put_away(after, slab.after[later] + slab.offset, slab.rows * slab.size);
    }
    _mm_sfence();
}

}  // namespace reprise::kernels::REPRISE_SET
