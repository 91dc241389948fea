#include <bit>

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
            const double score = exact_dot(query, &keys[(first + cell) * key_size], key_size);
            const double weight = std::exp((kScale * score) + bias);
            total += weight;
            for (Index i = 0; i < size; ++i) results[(row * size) + i] += weight * values[((first + cell) * size) + i];
        }
        for (Index i = 0; i < size; ++i) results[(row * size) + i] /= total;
    }
    return results;
}

class Attention : public Kernel, public ::testing::WithParamInterface<ggml_type> {};

TEST_P(Attention, IsNearerToExactThanGgmls) {
    for (unsigned seed = 0; seed < seeds(8); ++seed) {
        SCOPED_TRACE(seed);
        Graph graph(seed);
        const Index unit = std::max<Index>(16, ggml_blck_size(GetParam()));
        const Index key_size = graph.one_of({unit, 3 * unit, 64, 128, 512});
        const Index shared = graph.between(1, 3);
        const Index heads = shared * graph.between(1, 6);
        const Index tokens =
            seed % 2 == 0 ? graph.between(1, graph.one_of({1, 8})) : (graph.between(65, 200) / (heads / shared)) + 1;
        const Index cells = 32 * graph.between(1, 26);
        const Index streams = graph.one_of({1, 1, 2});
        // The engine keeps all heads of a token together.
        const auto by_head = [&](ggml_type type, Index size, Index count, Index length) {
            return ggml_permute(graph.context(), graph.random(type, {size, count, length, streams}), 0, 2, 1, 3);
        };
        ggml_tensor* queries = by_head(GGML_TYPE_F32, key_size, heads, tokens);
        ggml_tensor* keys = by_head(GetParam(), key_size, shared, cells);
        ggml_tensor* values =
            by_head(seed % 4 == 3 ? GGML_TYPE_Q8_0 : GetParam(),
                    graph.one_of({32, round_up(key_size, 32), seed % 4 == 3 ? 64 : key_size}), shared, cells);
        ggml_tensor* mask = random_mask(graph, cells, tokens, streams);
        ggml_tensor* node = ggml_flash_attn_ext(graph.context(), queries, keys, values, mask, kScale, 0, 0);
        if (seed % 3 == 0) ggml_flash_attn_ext_add_sinks(node, graph.random(GGML_TYPE_F32, {heads}, 3));
        const std::uint64_t before = nodes_taken(GGML_OP_FLASH_ATTN_EXT);
        compare(graph, graph.add(node), attend(node), 1e-4);
        EXPECT_GT(nodes_taken(GGML_OP_FLASH_ATTN_EXT), before) << "the work was left to ggml";
    }
    EXPECT_LT(error_ratio(), 1);
}

TEST_P(Attention, IgnoresWhatHiddenCellsHold) {
    constexpr Index kSize = 32;
    constexpr Index kCells = 64;
    for (const Index tokens : {1, 9, 50}) {
        Graph graph(0);
        // A cell of any type is spoilt by its first two bytes.
        const auto with_odd_cells = [&](float odd, ggml_tensor* tensor, std::size_t cell_bytes) {
            const ggml_fp16_t half = ggml_fp32_to_fp16(odd);
            for (std::size_t at = cell_bytes; at < ggml_nbytes(tensor); at += 2 * cell_bytes)
                ggml_backend_tensor_set(tensor, &half, at, sizeof(half));
            return tensor;
        };
        const std::size_t cell_bytes = ggml_row_size(GetParam(), kSize);
        ggml_tensor* queries = graph.random(GGML_TYPE_F32, {kSize, tokens, 2});
        ggml_tensor* keys = with_odd_cells(NAN, graph.random(GetParam(), {kSize, kCells}), cell_bytes);
        ggml_tensor* values = with_odd_cells(INFINITY, graph.random(GetParam(), {kSize, kCells}), cell_bytes);
        ggml_tensor* mask = with_odd_cells(-INFINITY, graph.random(GGML_TYPE_F16, {kCells, tokens}, 0.1F), 2);
        const ggml_tensor* node =
            graph.add(ggml_flash_attn_ext(graph.context(), queries, keys, values, mask, kScale, 0, 0));
        compare(graph, node, attend(node), 1e-4);
    }
}

INSTANTIATE_TEST_SUITE_P(Caches, Attention, ::testing::Values(GGML_TYPE_F16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0),
                         [](const auto& type) { return std::string(ggml_type_name(type.param)); });

TEST_F(Kernel, RotationIsAsNearToExactAsGgmls) {
    for (const Index size : {16, 64, 256, 512}) {
        Graph graph(size);
        std::vector<float> entries(size * size);
        for (Index i = 0; i < size * size; ++i) {
            const bool is_negative =
                std::popcount(static_cast<unsigned>(i / size) & static_cast<unsigned>(i % size)) % 2 == 1;
            entries[i] = (is_negative ? -1.0F : 1.0F) / std::sqrt(static_cast<float>(size));
        }
        ggml_tensor* matrix = graph.empty(GGML_TYPE_F32, {size, size});
        Graph::fill(matrix, entries);
        ggml_tensor* inputs = graph.random(GGML_TYPE_F32, {size, 7});
        const std::vector<float> given = values_of(inputs);
        std::vector<double> exact(given.size());
        for (Index i = 0; i < std::ssize(exact) * size; ++i)
            exact[i / size] += double{entries[i % (size * size)]} * given[(i / size / size * size) + (i % size)];
        ggml_tensor* node = ggml_mul_mat(graph.context(), matrix, inputs);
        ggml_mul_mat_set_hint(node, GGML_HINT_SRC0_IS_HADAMARD);
        const std::uint64_t before = nodes_taken(GGML_OP_MUL_MAT);
        compare(graph, graph.add(node), exact, 1e-5);
        EXPECT_GT(nodes_taken(GGML_OP_MUL_MAT), before) << "the work was left to ggml";
    }
    EXPECT_LE(error_ratio(), 1);
}

}  // namespace
}  // namespace reprise::testing
