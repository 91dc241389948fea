// The gated delta net. For each token, a row of a head's state decays, then moves along the key so that its dot product
// with the key nears the value. Its dot product with the query is the output. Rows are independent.
#include <algorithm>
#include <cmath>

#include "operations.h"
#include "states.h"
#include "tensors.h"

namespace reprise::kernels {
namespace {

constexpr Index kRowsAtOnce = 4;
constexpr Index kSlabRows = 32;  // A slab's rows stay in the L1 cache while all tokens pass.

struct Token {
    const float* query;
    const float* key;
    const float* values;
    float* outputs;
    float decay;
    float rate;
};

float dot(const float* a, const float* b, Index size) {
    Floats sum{};
    for (Index i = 0; i < size; i += kLanes) sum = multiply_add(load(a + i), load(b + i), sum);
    return sum_of(sum);
}

// `after` may alias `before`. All dot products come first, so that no update waits for a sum.
[[gnu::flatten]] void advance(const Token& token, const float* before, float* after, Index rows, Index size) {
    const float scale = 1 / std::sqrt(static_cast<float>(size));
    const float alignment = dot(token.key, token.query, size);
    std::array<float, kSlabRows> steps;
    for (Index row = 0; row < rows; row += kRowsAtOnce) {
        Eight<Floats> sums{};
        for (Index i = 0; i < size; i += kLanes) {
            const Floats key = load(token.key + i);
            const Floats query = load(token.query + i);
            UNROLLED_FOR (r, kRowsAtOnce) {
                const Floats state = settled(load(before + ((row + r) * size) + i));
                sums[r] = multiply_add(state, key, sums[r]);
                sums[r + kRowsAtOnce] = multiply_add(state, query, sums[r + kRowsAtOnce]);
            }
        }
        const Floats products = sum_each(sums);
        const __m128 decay = _mm_set1_ps(token.decay);
        const __m128 step =
            _mm_fnmadd_ps(decay, _mm256_castps256_ps128(products), _mm_loadu_ps(token.values + row)) * token.rate;
        _mm_storeu_ps(&steps[row], step);
        _mm_storeu_ps(token.outputs + row,
                      _mm_fmadd_ps(decay, _mm256_extractf128_ps(products, 1), step * alignment) * scale);
    }
    const Floats decay = all(token.decay);
    const float* keys = token.key;
    for (Index row = 0; row < rows; row += kRowsAtOnce) {
        std::array<Floats, kRowsAtOnce> step;
        UNROLLED_FOR (r, kRowsAtOnce) step[r] = all(steps[row + r]);
        for (Index i = 0; i < size; i += kLanes) {
            const Floats key = load(keys + i);
            UNROLLED_FOR (r, kRowsAtOnce) {
                const Index at = ((row + r) * size) + i;
                store(after + at, multiply_add(load(before + at), decay, step[r] * key));
            }
        }
    }
}

// Most rollback states are never read, so non-temporal stores save fetching the memory that they overwrite.
void put_away(const float* from, float* to, Index count) {
    for (Index i = 0; i < count; i += kLanes) _mm256_stream_ps(to + i, load(from + i));
}

void run_slab(const ggml_tensor& node, const States& states, Index sequence, Index head, Index first_row) {
    const ggml_tensor& values = *node.src[2];
    const Index size = values.ne[0];
    const Index tokens = values.ne[2];
    const Index rows = std::min(kSlabRows, size - first_row);
    const auto input = [&](int source, Index token) {
        const ggml_tensor& tensor = *node.src[source];
        return row_of(tensor, head % tensor.ne[1], token, sequence / (values.ne[3] / tensor.ne[3]));
    };
    const Index offset = ((head * size) + first_row) * size;
    const std::vector<float*>& kept = states.after[sequence];
    const float* before = states.before[sequence] + offset;
    float* after = kept[0] + offset;
    for (Index token = 0; token < tokens; ++token) {
        if (token + 2 < tokens) {
            for (const int source : {0, 1})
                prefetch(reinterpret_cast<const std::byte*>(input(source, token + 2)), size * Index{sizeof(float)});
            prefetch(reinterpret_cast<const std::byte*>(input(2, token + 2) + first_row), rows * Index{sizeof(float)});
        }
        advance(
            {.query = input(0, token),
             .key = input(1, token),
             .values = input(2, token) + first_row,
             .outputs = row_of(node, 0) + (((((sequence * tokens) + token) * values.ne[1]) + head) * size) + first_row,
             .decay = std::exp(*input(3, token)),
             .rate = *input(4, token)},
            before, after, rows, size);
        before = after;
        if (const Index later = tokens - 1 - token; later > 0 && later < std::ssize(kept))
            put_away(after, kept[later] + offset, rows * size);
    }
    _mm_sfence();
}

}  // namespace

bool plan_delta_net(Plan& plan, const NodeRef& ref) {
    const ggml_tensor& node = ref.node();
    const ggml_tensor& values = *node.src[2];
    const Index size = values.ne[0];
    const bool decays_by_head = node.src[3]->ne[0] == 1;
    const auto is_plain = [](const ggml_tensor* source) { return has_rows_of(*source, GGML_TYPE_F32); };
    if (!decays_by_head || size % kLanes != 0 || node.src[1]->ne[0] != size) return false;
    if (!std::ranges::all_of(std::span(node.src, 6), is_plain)) return false;

    plan.add([&node, &values, size, states = locate_states(plan, ref)](const Worker& worker) {
        const Index slabs = divide_up(size, kSlabRows);
        const Index heads = values.ne[1];
        // With enough heads, each thread takes whole heads, so that their keys and queries stay in its cache.
        const Index parts = heads * values.ne[3] >= Index{4} * worker.count() ? 1 : slabs;
        worker.share(values.ne[3] * heads * parts, [&](Index piece) {
            for (Index slab = piece % parts; slab < slabs; slab += parts)
                run_slab(node, states, piece / parts / heads, piece / parts % heads, slab * kSlabRows);
        });
    });
    return true;
}

}  // namespace reprise::kernels
