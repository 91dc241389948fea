#include "errors.h"

namespace reprise::testing {
namespace {

constexpr double kMatmulTolerance = 0.1;  // Inputs are rounded to bytes.

class Products : public Kernel, public ::testing::WithParamInterface<ggml_type> {
protected:
    static Index least_width() { return GetParam() == GGML_TYPE_F32 ? 1024 : 256; }

    static Index width(Graph& graph) {
        const Index unit = std::max(kernels::kBlock, ggml_blck_size(GetParam()));
        // Some are longer than a panel.
        return unit * graph.between(GetParam() == GGML_TYPE_F32 ? least_width() / unit : 1,
                                    graph.one_of({1024, 1024, 4500}) / unit);
    }

    // With quantized weights, the instruction sets agree to the last bit.
    void check(Graph& graph, const ggml_tensor* result, std::span<const double> exact, double tolerance) {
        const std::uint64_t before = nodes_taken(result->op);
        const auto results = compare(graph, result, exact, tolerance);
        EXPECT_GT(nodes_taken(result->op), before) << "the work was left to ggml";
        if (!ggml_is_quantized(GetParam())) return;
        for (const std::vector<float>& each : results) EXPECT_TRUE(each == results[0]) << "the sets differ";
    }

    // Blocks differ in size and mean, so that every bit of their scales matters.
    static ggml_tensor* uneven(Graph& graph, ggml_type type, const std::vector<Index>& shape) {
        ggml_tensor* tensor = graph.empty(type, shape);
        std::vector<float> values = graph.noise(ggml_nelements(tensor));
        const std::vector<float> sizes = graph.noise(std::ssize(values) / 8);
        for (std::size_t i = 0; i < values.size(); ++i)
            values[i] = (values[i] + sizes[(i / 32 * 4) + 1]) * sizes[i / 16 * 2];
        Graph::fill(tensor, values);
        return tensor;
    }

    // Any bytes are valid weights, once their floats have been made ordinary numbers.
    static void fill_with_bytes(ggml_tensor* weights, const auto& next) {
        const std::map<ggml_type, std::vector<std::size_t>> exponents = {
            {GGML_TYPE_Q3_K, {109}},  {GGML_TYPE_Q6_K, {209}},  {GGML_TYPE_Q4_K, {1, 3}}, {GGML_TYPE_Q5_K, {1, 3}},
            {GGML_TYPE_Q4_1, {1, 3}}, {GGML_TYPE_Q5_1, {1, 3}}, {GGML_TYPE_MXFP4, {0}},   {GGML_TYPE_F32, {3}}};
        const auto places = exponents.contains(GetParam()) ? exponents.at(GetParam()) : std::vector<std::size_t>{1};
        const std::span bytes(static_cast<std::uint8_t*>(weights->data), ggml_nbytes(weights));
        std::ranges::generate(bytes, next);
        for (std::size_t unit = 0; unit < bytes.size(); unit += ggml_type_size(GetParam())) {
            for (const std::size_t place : places) bytes[unit + place] = GetParam() == GGML_TYPE_MXFP4 ? 0x7C : 0x3C;
        }
    }

    static void append_products(std::vector<double>& results, std::span<const float> matrix,
                                std::span<const float> input) {
        for (std::size_t at = 0; at < matrix.size(); at += input.size())
            results.push_back(exact_dot(input.data(), &matrix[at], std::ssize(input)));
    }

    static std::vector<double> product(const ggml_tensor* weights, const ggml_tensor* inputs) {
        const std::vector<float> matrix = values_of(weights);
        const std::vector<float> tokens = values_of(inputs);
        std::vector<double> results;
        for (Index row = 0; row < ggml_nrows(inputs); ++row)
            append_products(results, matrix, std::span(tokens).subspan(row * inputs->ne[0], inputs->ne[0]));
        return results;
    }
};

TEST_P(Products, AreNearerToExactThanGgmls) {
    for (unsigned seed = 0; seed < seeds(10); ++seed) {
        SCOPED_TRACE(seed);
        Graph graph(seed);
        const Index size = width(graph);
        const Index tokens = seed < 12 ? seed + 1 : graph.between(1, graph.one_of({20, 20, 80}));
        const Index sequences = seed < 12 ? 1 : graph.between(1, 2);
        ggml_tensor* weights = uneven(graph, GetParam(), {size, graph.between(17, 150)});
        ggml_tensor* padded = graph.random(GGML_TYPE_F32, {size + graph.between(0, 3), tokens, sequences});
        ggml_tensor* inputs =
            ggml_view_3d(graph.context(), padded, size, tokens, sequences, padded->nb[1], padded->nb[2], 0);
        const ggml_tensor* result = graph.add(ggml_mul_mat(graph.context(), weights, inputs));
        check(graph, result, product(weights, inputs), kMatmulTolerance);
    }
    EXPECT_LT(error_ratio(), 1);
}

TEST_P(Products, OfExpertsAreNearerToExactThanGgmls) {
    for (unsigned seed = 0; seed < seeds(6); ++seed) {
        SCOPED_TRACE(seed);
        Graph graph(seed);
        const Index size = width(graph);
        const Index rows = graph.between(16, 50);
        const Index experts = graph.between(2, 7);
        const Index used = graph.between(1, experts);
        const Index tokens = graph.between(1, graph.one_of({4, 40}));
        const Index each = graph.one_of({1, used});
        std::vector<std::int32_t> ranks;
        for (Index token = 0; token < tokens; ++token) {
            const Index first = graph.between(0, experts - 1);
            for (Index i = 0; i < experts; ++i) ranks.push_back(static_cast<std::int32_t>((first + i) % experts));
        }
        ggml_tensor* ranked = graph.numbers({experts, tokens}, ranks);
        ggml_tensor* weights = uneven(graph, GetParam(), {size, rows, experts});
        ggml_tensor* inputs = graph.random(GGML_TYPE_F32, {size, each, tokens});
        ggml_tensor* choices = ggml_view_2d(graph.context(), ranked, used, tokens, ranked->nb[1], 0);

        const std::vector<float> matrices = values_of(weights);
        const std::vector<float> given = values_of(inputs);
        std::vector<double> exact;
        for (Index i = 0; i < tokens * used; ++i) {
            const Index expert = ranks[(i / used * experts) + (i % used)];
            append_products(exact, std::span(matrices).subspan(expert * rows * size, rows * size),
                            std::span(given).subspan(((i / used * each) + (i % each)) * size, size));
        }
        check(graph, graph.add(ggml_mul_mat_id(graph.context(), weights, inputs, choices)), exact, kMatmulTolerance);
    }
    EXPECT_LT(error_ratio(), 1);
}

TEST_P(Products, DoNotDependOnTheBatch) {
    Graph graph(0);
    constexpr Index kRows = 200;
    constexpr Index kWidth = 2560;
    ggml_tensor* weights = graph.empty(GetParam(), {kWidth, kRows});
    fill_with_bytes(weights, [&] { return graph.between(0, 255); });
    ggml_tensor* inputs = graph.random(GGML_TYPE_F32, {kWidth, 40});
    std::vector<const ggml_tensor*> results;
    for (const Index tokens : {40, 1, 4, 9}) {
        ggml_tensor* some = ggml_view_2d(graph.context(), inputs, kWidth, tokens, inputs->nb[1], 0);
        results.push_back(graph.add(ggml_mul_mat(graph.context(), weights, some)));
    }
    check(graph, results[0], product(weights, inputs), kMatmulTolerance);
    const std::vector<float> all = values_of(results[0]);
    for (const ggml_tensor* result : results)
        EXPECT_TRUE(std::ranges::equal(values_of(result), std::span(all).first(ggml_nelements(result))))
            << result->ne[1];
}

TEST_P(Products, HoldTheLargestSums) {
    for (const Index tokens : {1, 20}) {
        for (const int bits : {0x00, 0x0F, 0x77, 0x7F, 0x80, 0xFF}) {
            SCOPED_TRACE(bits);
            Graph graph(0);
            ggml_tensor* weights = graph.empty(GetParam(), {1024, 32});
            fill_with_bytes(weights, [&] { return bits; });
            ggml_tensor* inputs = graph.empty(GGML_TYPE_F32, {1024, tokens});
            Graph::fill(inputs, std::vector<float>(1024 * tokens, -3));
            const std::vector<double> exact = product(weights, inputs);
            check(graph, graph.add(ggml_mul_mat(graph.context(), weights, inputs)), exact, 1e-5);
        }
    }
}

TEST_P(Products, SeeAnInputThatChangedInPlace) {
    Graph graph(0);
    ggml_tensor* weights = uneven(graph, GetParam(), {least_width(), 16});
    ggml_tensor* given = graph.random(GGML_TYPE_F32, {least_width(), 3});
    ggml_tensor* inputs = ggml_dup(graph.context(), given);
    graph.add(ggml_mul_mat(graph.context(), weights, inputs));
    graph.add(ggml_neg_inplace(graph.context(), inputs));
    std::vector<double> exact = product(weights, given);
    for (double& value : exact) value = -value;
    check(graph, graph.add(ggml_mul_mat(graph.context(), weights, inputs)), exact, kMatmulTolerance);
}

TEST_P(Products, OfZerosAreZero) {
    Graph graph(0);
    ggml_tensor* inputs = graph.random(GGML_TYPE_F32, {least_width(), 2});
    ggml_tensor* zeros = ggml_scale(graph.context(), inputs, 0);
    const ggml_tensor* result =
        graph.add(ggml_mul_mat(graph.context(), uneven(graph, GetParam(), {least_width(), 17}), zeros));
    graph.run(Backends::get().own, 1);
    EXPECT_EQ(values_of(result), std::vector<float>(34));
}

TEST_F(Kernel, MatmulsOfSeveralTypesShareAnInput) {
    Graph graph(0);
    ggml_tensor* inputs = graph.random(GGML_TYPE_F32, {256, 40});
    std::vector<const ggml_tensor*> results;
    results.reserve(kKernelTypes.size());
    for (const ggml_type type : kKernelTypes)
        results.push_back(graph.add(ggml_mul_mat(graph.context(), graph.random(type, {256, 32}), inputs)));
    graph.run(Backends::get().stock, 1);
    std::vector<std::vector<float>> stock;
    std::ranges::transform(results, std::back_inserter(stock), values_of);
    graph.run(Backends::get().own, 2);
    for (std::size_t i = 0; i < results.size(); ++i) {
        const auto is_near = [](float a, float b) { return std::abs(a - b) < 1; };  // A typical result is 16.
        EXPECT_TRUE(std::ranges::equal(values_of(results[i]), stock[i], is_near)) << ggml_type_name(kKernelTypes[i]);
    }
}

INSTANTIATE_TEST_SUITE_P(Types, Products, ::testing::ValuesIn(kKernelTypes),
                         [](const auto& type) { return std::string(ggml_type_name(type.param)); });

}  // namespace
}  // namespace reprise::testing
