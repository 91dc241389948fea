#include "errors.h"

namespace reprise::testing {
namespace {

struct RowCase {
    const char* name;
    std::function<ggml_tensor*(ggml_context*, ggml_tensor*, ggml_tensor*)> node;
    double (*exact)(double first, double second, double mean_square);
    bool broadcasts = false;

    friend std::ostream& operator<<(std::ostream& out, const RowCase& kind) { return out << kind.name; }
};

double silu(double x) { return x / (1 + std::exp(-x)); }

std::vector<RowCase> row_cases() {
    const auto unary = [](auto make) {
        return [=](ggml_context* c, ggml_tensor* a, ggml_tensor*) { return make(c, a); };
    };
    return {
        {"add", ggml_add, [](double a, double b, double) { return a + b; }, true},
        {"mul", ggml_mul, [](double a, double b, double) { return a * b; }, true},
        {"scale", unary([](ggml_context* c, ggml_tensor* a) { return ggml_scale(c, a, 0.3F); }),
         [](double a, double, double) { return a * 0.3F; }},
        {"rms_norm", unary([](ggml_context* c, ggml_tensor* a) { return ggml_rms_norm(c, a, 0.01F); }),
         [](double a, double, double mean) { return a / std::sqrt(mean + 0.01F); }},
        {"silu", unary(ggml_silu), [](double a, double, double) { return silu(a); }},
        {"swiglu", ggml_swiglu_split, [](double a, double b, double) { return silu(a) * b; }},
        {"sigmoid", unary(ggml_sigmoid), [](double a, double, double) { return 1 / (1 + std::exp(-a)); }},
        {"softplus", unary(ggml_softplus), [](double a, double, double) { return std::log1p(std::exp(a)); }},
    };
}

class RowOperations : public Kernel, public ::testing::WithParamInterface<RowCase> {};

TEST_P(RowOperations, AreAsNearToExactAsGgmls) {
    for (unsigned seed = 0; seed < seeds(10); ++seed) {
        SCOPED_TRACE(seed);
        Graph graph(seed);
        const std::vector shape = {graph.one_of({1, 7, 128, 128, 300}), graph.between(1, 9), graph.between(1, 20),
                                   graph.one_of({1, 1, 3})};
        std::vector other = shape;
        for (std::size_t i = GetParam().name == std::string_view("mul") ? 0 : 1; GetParam().broadcasts && i < 4; ++i)
            other[i] = graph.one_of({1, shape[i]});
        ggml_tensor* first = graph.random(GGML_TYPE_F32, shape, seed % 8 == 7 ? 60 : 2);
        ggml_tensor* second = graph.random(GGML_TYPE_F32, other);
        const std::vector<float> a = values_of(first);
        const std::vector<float> b = values_of(second);
        std::vector<double> exact;
        for (Index row = 0; row < ggml_nrows(first); ++row) {
            const std::span values(&a[row * shape[0]], shape[0]);
            double mean = 0;
            for (const double value : values) mean += value * value / static_cast<double>(shape[0]);
            const Index matrix =
                (row / shape[1] / shape[2] % other[3] * other[2]) + (row / shape[1] % shape[2] % other[2]);
            const float* paired = &b[((matrix * other[1]) + (row % shape[1] % other[1])) * other[0]];
            for (Index i = 0; i < shape[0]; ++i)
                exact.push_back(GetParam().exact(values[i], paired[i % other[0]], mean));
        }
        const ggml_tensor* node = graph.add(GetParam().node(graph.context(), first, second));
        const std::uint64_t before = nodes_taken(node->op);
        compare(graph, node, exact, 1e-5);
        EXPECT_GT(nodes_taken(node->op), before) << "the work was left to ggml";
    }
    EXPECT_LE(error_ratio(), 1);
}

INSTANTIATE_TEST_SUITE_P(Kinds, RowOperations, ::testing::ValuesIn(row_cases()),
                         [](const auto& kind) { return std::string(kind.param.name); });

// Two of four experts for each token, with their results added up.
ggml_tensor* experts_layer(Graph& graph, ggml_tensor* inputs) {
    ggml_context* context = graph.context();
    const Index tokens = inputs->ne[1];
    ggml_tensor* ranks = ggml_argsort(
        context, ggml_cont(context, ggml_view_2d(context, inputs, 4, tokens, inputs->nb[1], 0)), GGML_SORT_ORDER_DESC);
    ggml_tensor* choices = ggml_view_2d(context, ranks, 2, tokens, ranks->nb[1], 0);
    const auto through = [&](ggml_tensor* given, Index rows) {
        return ggml_mul_mat_id(context, graph.random(GGML_TYPE_Q4_0, {given->ne[0], rows, 4}, 0.05F), given, choices);
    };
    ggml_tensor* shared = ggml_reshape_3d(context, inputs, inputs->ne[0], 1, tokens);
    ggml_tensor* results = through(ggml_add(context, through(shared, 64), through(shared, 64)), 256);
    const auto of = [&](Index expert) {
        return ggml_view_2d(context, results, 256, tokens, results->nb[2], expert * results->nb[1]);
    };
    return ggml_add(context, of(0), of(1));
}

// Every node has a row for each token, and is at least 256 wide.
ggml_tensor* random_node(Graph& graph, ggml_tensor* a, ggml_tensor* b) {
    ggml_context* context = graph.context();
    const auto [width, tokens, unused, neither] = a->ne;
    const auto some_of = [&](ggml_tensor* tensor, Index size) {
        const Index first = 256 * graph.between(0, (tensor->ne[0] - size) / 256);
        return ggml_view_2d(context, tensor, size, tensor->ne[1], tensor->nb[1], first * sizeof(float));
    };
    const Index common = std::min(width, b->ne[0]);
    switch (graph.between(0, 10)) {
        case 0: return ggml_add(context, some_of(a, common), some_of(b, common));
        case 1: return ggml_swiglu_split(context, some_of(a, common), some_of(ggml_sigmoid(context, b), common));
        case 2: return ggml_mul(context, a, graph.random(GGML_TYPE_F32, {width}));
        case 3: return ggml_add(context, a, ggml_view_1d(context, ggml_sigmoid(context, a), width, 0));
        case 4: return ggml_silu(context, some_of(a, 256));
        case 5:
            return ggml_reshape_2d(
                context, ggml_rms_norm(context, ggml_reshape_3d(context, a, 64, width / 64, tokens), 1), width, tokens);
        case 6: return experts_layer(graph, a);
        case 7: {  // As two sequences, if the tokens allow.
            ggml_tensor* wide = ggml_mul_mat(context, graph.random(GGML_TYPE_Q4_0, {width, 1024}, 0.05F), a);
            ggml_tensor* apart = ggml_reshape_3d(context, wide, 1024, tokens / (2 - (tokens % 2)), 2 - (tokens % 2));
            return ggml_reshape_2d(context, ggml_silu(context, apart), 1024, tokens);
        }
        default: {
            const auto type = static_cast<ggml_type>(graph.one_of({GGML_TYPE_Q4_0, GGML_TYPE_F16, GGML_TYPE_Q8_0}));
            ggml_tensor* weights = graph.random(type, {width, 256 * graph.between(1, 2)}, 0.05F);
            ggml_tensor* product = ggml_mul_mat(context, weights, a);
            return graph.between(0, 1) == 0 ? product : ggml_add(context, product, ggml_mul_mat(context, weights, a));
        }
    }
}

// ggml's allocator lets tensors share memory, as it does in a model.
TEST_F(Kernel, JoinedNodesGiveWhatTheyGiveOneByOne) {
    const ggml_backend_ptr& backend = Backends::get().own;
    for (unsigned seed = 0; seed < seeds(10); ++seed) {
        SCOPED_TRACE(seed);
        Graph graph(seed);
        std::vector tensors = {graph.random(GGML_TYPE_F32, {768, graph.one_of({1, 5, 70, 100})})};
        for (int i = 0; i < 25; ++i)
            tensors.push_back(random_node(graph, tensors.back(), tensors[graph.between(std::max(0, i - 4), i)]));
        ggml_set_output(graph.add(tensors.back()));
        const ggml_gallocr_ptr allocator(ggml_gallocr_new(ggml_backend_cpu_buffer_type()));
        ASSERT_TRUE(ggml_gallocr_alloc_graph(allocator.get(), graph.nodes()));

        for (int i = 0; i < ggml_graph_n_nodes(graph.nodes()); ++i) {
            ggml_cgraph* single = ggml_new_graph_custom(graph.context(), 1, false);
            ggml_graph_add_node(single, ggml_graph_node(graph.nodes(), i));
            ASSERT_EQ(ggml_backend_graph_compute(backend.get(), single), GGML_STATUS_SUCCESS);
        }
        const std::vector<float> one_by_one = values_of(tensors.back());
        ASSERT_TRUE(std::ranges::all_of(one_by_one, [](float value) { return std::isfinite(value); }));
        graph.clears = false;
        for (const Index threads : {1, 3}) {
            graph.run(backend, threads);
            EXPECT_TRUE(values_of(tensors.back()) == one_by_one) << threads << " threads";
        }
    }
}

}  // namespace
}  // namespace reprise::testing
