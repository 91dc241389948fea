#include <numeric>

#include "errors.h"

namespace reprise::testing {
namespace {

constexpr float kScale = 0.2F;

// As several sequences in one cache: each token sees a run of cells, with holes.
ggml_tensor* random_mask(Graph& graph, Index cells, Index tokens, Index streams) {
    ggml_tensor* mask = graph.empty(GGML_TYPE_F16, {cells, tokens, 1, streams});
    std::vector<float> values(cells * tokens * streams, -INFINITY);
    for (Index row = 0; row < tokens * streams; ++row) {
        const Index first = graph.between(0, cells - 1);
        const Index last = graph.between(first, cells - 1);
        for (Index cell = first; cell <= last; cell += graph.one_of({1, 1, 1, 2, 5}))
            values[(row * cells) + cell] = static_cast<float>(graph.one_of({0, 0, 0, -1}));
    }
    Graph::fill(mask, values);
    return mask;
}

std::vector<double> attend(const ggml_tensor* node) {
    const std::vector<float> queries = values_of(node->src[0]);
    const std::vector<float> keys = values_of(node->src[1]);
    const std::vector<float> values = values_of(node->src[2]);
    const std::vector<float> mask = values_of(node->src[3]);
    const auto [size, heads, tokens, streams] = node->ne;
    const auto [key_size, cells, shared, unused] = node->src[1]->ne;
    std::vector<double> results(ggml_nelements(node));
    for (Index row = 0; row < ggml_nrows(node); ++row) {
        const Index head = row % heads;
        const Index stream = row / heads / tokens;
        const float* query = &queries[((((stream * heads) + head) * tokens) + (row / heads % tokens)) * key_size];
        const Index first = ((stream * shared) + (head / (heads / shared))) * cells;
        double total = node->src[4] != nullptr ? std::exp(values_of(node->src[4])[head]) : 0;
        for (Index cell = 0; cell < cells; ++cell) {
            const double bias = mask[(row / heads * cells) + cell];
            if (std::isinf(bias)) continue;
            const double score = std::inner_product(query, query + key_size, &keys[(first + cell) * key_size], 0.0);
            const double weight = std::exp((kScale * score) + bias);
            total += weight;
            for (Index i = 0; i < size; ++i) results[(row * size) + i] += weight * values[((first + cell) * size) + i];
        }
        for (Index i = 0; i < size; ++i) results[(row * size) + i] /= total;
    }
    return results;
}

TEST_F(Kernel, AttentionIsNearerToExactThanGgmls) {
    for (unsigned seed = 0; seed < seeds(12); ++seed) {
        SCOPED_TRACE(seed);
        Graph graph(seed);
        const Index key_size = graph.one_of({16, 48, 64, 128, 512});
        const Index shared = graph.between(1, 3);
        const Index heads = shared * graph.between(1, 6);
        const Index tokens = graph.between(1, graph.one_of({1, 8, 80}));
        const Index cells = 32 * graph.between(1, 26);
        const Index streams = graph.one_of({1, 1, 2});
        // The engine keeps all heads of a token together.
        const auto by_head = [&](ggml_type type, Index size, Index count, Index length) {
            return ggml_permute(graph.context(), graph.random(type, {size, count, length, streams}), 0, 2, 1, 3);
        };
        ggml_tensor* queries = by_head(GGML_TYPE_F32, key_size, heads, tokens);
        ggml_tensor* keys = by_head(GGML_TYPE_F16, key_size, shared, cells);
        ggml_tensor* values = by_head(GGML_TYPE_F16, graph.one_of({key_size, 32}), shared, cells);
        ggml_tensor* mask = random_mask(graph, cells, tokens, streams);
        ggml_tensor* node = ggml_flash_attn_ext(graph.context(), queries, keys, values, mask, kScale, 0, 0);
        if (seed % 3 == 0) ggml_flash_attn_ext_add_sinks(node, graph.random(GGML_TYPE_F32, {heads}, 3));
        graph.add(node);
        compare(graph, node, attend(node), 1e-4);
    }
    EXPECT_LT(error_ratio(), 1);
}

TEST_F(Kernel, AttentionIgnoresWhatHiddenCellsHold) {
    constexpr Index kSize = 32;
    constexpr Index kCells = 64;
    for (const Index tokens : {1, 9}) {
        Graph graph(0);
        const auto with_odd_cells = [&](float odd, const std::vector<Index>& shape, Index cell_size, float spread) {
            ggml_tensor* tensor = graph.empty(GGML_TYPE_F16, shape);
            std::vector<float> values = graph.noise(ggml_nelements(tensor), spread);
            for (Index i = 0; i < std::ssize(values); ++i) values[i] = i / cell_size % 2 == 1 ? odd : values[i];
            Graph::fill(tensor, values);
            return tensor;
        };
        ggml_tensor* queries = graph.random(GGML_TYPE_F32, {kSize, tokens, 2});
        ggml_tensor* keys = with_odd_cells(NAN, {kSize, kCells}, kSize, 1);
        ggml_tensor* values = with_odd_cells(INFINITY, {kSize, kCells}, kSize, 1);
        ggml_tensor* mask = with_odd_cells(-INFINITY, {kCells, tokens}, 1, 0.1F);
        const ggml_tensor* node =
            graph.add(ggml_flash_attn_ext(graph.context(), queries, keys, values, mask, kScale, 0, 0));
        compare(graph, node, attend(node), 1e-4);
    }
}

}  // namespace
}  // namespace reprise::testing
