#include <numeric>

#include "errors.h"

namespace reprise::testing {
namespace {

constexpr double kTolerance = 1e-4;

TEST_F(Kernel, ConvolutionIsAsNearToExactAsGgmls) {
    for (unsigned seed = 0; seed < seeds(15); ++seed) {
        SCOPED_TRACE(seed);
        Graph graph(seed);
        const Index channels = graph.one_of({16, 16, 16, 1}) * graph.between(1, 20);
        const Index tokens = graph.between(1, graph.one_of({4, 40}));
        const Index sequences = graph.between(1, 3);
        const Index count = graph.one_of({4, 4, 4, 3});
        ggml_tensor* past = graph.random(GGML_TYPE_F32, {count - 1, channels, sequences});
        ggml_tensor* fresh = graph.random(GGML_TYPE_F32, {channels, tokens, sequences});
        ggml_tensor* taps = graph.random(GGML_TYPE_F32, {count, channels});
        ggml_tensor* joined = ggml_concat(graph.context(), past, ggml_transpose(graph.context(), fresh), 0);

        const std::array given = {values_of(past), values_of(fresh), values_of(taps)};
        std::vector<double> exact(ggml_nelements(fresh));
        for (Index i = 0; i < std::ssize(exact) * count; ++i) {
            const Index at = i / count;
            const Index back = count - 1 - (i % count);
            const Index token = (at / channels % tokens) - back;
            const Index past_row = (at / channels / tokens * channels) + (at % channels);
            const double input =
                token >= 0 ? given[1][at - (back * channels)] : given[0][((past_row + 1) * (count - 1)) + token];
            exact[at] += input * given[2][(at % channels * count) + (i % count)];
        }
        const std::array before = {nodes_taken(GGML_OP_CONCAT), nodes_taken(GGML_OP_SSM_CONV)};
        compare(graph, graph.add(ggml_ssm_conv(graph.context(), joined, taps)), exact, kTolerance);
        const bool fits = count == 4 && channels % 16 == 0;
        EXPECT_EQ(nodes_taken(GGML_OP_CONCAT) > before[0], fits);
        EXPECT_EQ(nodes_taken(GGML_OP_SSM_CONV) > before[1], fits);
    }
    EXPECT_LE(error_ratio(), 1);
}

struct DeltaNet {
    explicit DeltaNet(Graph& graph)
        : size(graph.one_of({16, 48, 80, 64, 128})),
          key_heads(graph.between(1, 3)),
          heads(key_heads * graph.between(1, 2)),
          tokens(graph.between(1, graph.one_of({5, 50}))),
          sequences(graph.between(1, 3)),
          slots(graph.between(1, 4)) {}

    Index state() const { return size * size * heads; }
    Index outputs() const { return size * heads * tokens * sequences; }
    Index kept() const { return std::min(slots, tokens); }

    ggml_tensor* node(Graph& graph, ggml_tensor* states) const {
        const auto unit = [&] {
            return graph.random(GGML_TYPE_F32, {size, key_heads, tokens, sequences},
                                1 / std::sqrt(static_cast<float>(size)));
        };
        const auto gate = [&](auto shape) {
            ggml_tensor* tensor = graph.empty(GGML_TYPE_F32, {1, heads, tokens, sequences});
            std::vector<float> values = graph.noise(ggml_nelements(tensor));
            std::ranges::transform(values, values.begin(), shape);
            Graph::fill(tensor, values);
            return tensor;
        };
        const std::array inputs = {unit(), unit(), graph.random(GGML_TYPE_F32, {size, heads, tokens, sequences}),
                                   gate([](float x) { return -std::exp((2 * x) - 3); }),
                                   gate([](float x) { return 1 / (1 + std::exp(x)); })};
        return ggml_gated_delta_net(graph.context(), inputs[0], inputs[1], inputs[2], inputs[3], inputs[4], states,
                                    slots);
    }

    // The outputs, then the states that are kept.
    std::vector<double> exact(const ggml_tensor* node) const {
        std::array<std::vector<float>, 6> given;
        for (std::size_t i = 0; i < given.size(); ++i) given[i] = values_of(node->src[i]);
        std::vector<double> results(outputs() + (kept() * sequences * state()));
        for (Index row = 0; row < sequences * heads * size; ++row) {
            std::vector<double> weights(&given[5][row * size], &given[5][row * size] + size);
            const Index head = row / size % heads;
            for (Index token = 0; token < tokens; ++token) {
                const Index step = (row / size / heads * tokens) + token;
                const Index key = ((step * key_heads) + (head % key_heads)) * size;
                const Index gate = (step * heads) + head;
                const Index value = (gate * size) + (row % size);
                const auto times = [&](int source) {
                    return std::inner_product(weights.begin(), weights.end(), &given[source][key], 0.0);
                };
                for (double& weight : weights) weight *= std::exp(double{given[3][gate]});
                const double change = (given[2][value] - times(1)) * given[4][gate];
                for (Index i = 0; i < size; ++i) weights[i] += change * given[1][key + i];
                results[value] = times(0) / std::sqrt(static_cast<double>(size));
                if (const Index slot = tokens - 1 - token; slot < kept())
                    std::ranges::copy(weights, &results[outputs() + (slot * sequences * state()) + (row * size)]);
            }
        }
        return results;
    }

    Index size, key_heads, heads, tokens, sequences, slots;
};

TEST_F(Kernel, DeltaNetIsNearerToExactThanGgmls) {
    for (unsigned seed = 0; seed < seeds(12); ++seed) {
        SCOPED_TRACE(seed);
        Graph graph(seed);
        const DeltaNet net(graph);
        ggml_tensor* node =
            net.node(graph, graph.random(GGML_TYPE_F32, {net.size, net.size, net.heads, net.sequences}, 0.1F));
        const std::vector<double> exact = net.exact(node);
        const std::uint64_t before = nodes_taken(GGML_OP_GATED_DELTA_NET);
        compare(graph, graph.add(ggml_view_1d(graph.context(), node, std::ssize(exact), 0)), exact, kTolerance);
        EXPECT_GT(nodes_taken(GGML_OP_GATED_DELTA_NET), before) << "the work was left to ggml";
    }
    EXPECT_LT(error_ratio(), 1);
}

TEST_F(Kernel, DeltaNetDoesNotDependOnTheBatch) {
    Graph graph(0);
    DeltaNet net(graph);
    net.tokens = 11;
    net.sequences = net.slots = 1;
    ggml_context* context = graph.context();
    ggml_tensor* state = graph.random(GGML_TYPE_F32, {net.size, net.size, net.heads}, 0.1F);
    const auto state_of = [&](ggml_tensor* node, Index tokens) {
        ggml_tensor* flat = ggml_view_1d(context, node, net.state(), net.size * net.heads * tokens * sizeof(float));
        return graph.add(ggml_reshape_3d(context, flat, net.size, net.size, net.heads));
    };
    ggml_tensor* whole = net.node(graph, state);
    const ggml_tensor* at_once = state_of(whole, net.tokens);
    for (Index token = 0; token < net.tokens; ++token) {
        const auto of = [&](int source) {
            ggml_tensor* all = whole->src[source];
            return ggml_view_2d(context, all, all->ne[0], all->ne[1], all->nb[1], token * all->nb[2]);
        };
        state = state_of(ggml_gated_delta_net(context, of(0), of(1), of(2), of(3), of(4), state, 1), 1);
    }
    for (const auto& [name, backend] : backends_by_set()) {
        graph.run(backend, 2);
        EXPECT_TRUE(values_of(state) == values_of(at_once)) << name;
    }
}

// What a graph does besides taking states from a cache and putting them back.
enum class Twist : std::uint8_t {
    none,
    forks,
    overwrites_cache,
    computes_rows,
    reads_old_states,
    gives_old_states,
    reads_new_states
};

struct Cached {
    std::vector<float> results;  // The cache, the outputs, and what the twist has read.
    bool copied_out;
    bool copied_back;
};

Cached run_cached(unsigned seed, Twist twist, const ggml_backend_ptr& backend) {
    Graph graph(seed);
    ggml_context* context = graph.context();
    DeltaNet net(graph);
    if (twist == Twist::forks) ++net.sequences;
    const Index cells = net.sequences + 2;
    const std::size_t row_bytes = net.state() * sizeof(float);
    ggml_tensor* cache = graph.random(GGML_TYPE_F32, {net.state(), cells * net.slots}, 0.1F);
    std::vector<std::int32_t> rows;
    for (Index i = 0; i < net.sequences; ++i) {
        const Index rolled_back = 1 + i + (cells * graph.between(0, net.slots - 1));
        rows.push_back(static_cast<std::int32_t>(graph.one_of({rolled_back, rolled_back, 0})));
    }
    if (twist == Twist::forks) rows[1] = 1;
    ggml_tensor* numbers = graph.numbers({net.sequences}, rows);
    if (twist == Twist::computes_rows) numbers = ggml_dup(context, numbers);
    ggml_tensor* old_states = graph.add(ggml_get_rows(context, cache, numbers));
    if (twist == Twist::gives_old_states) ggml_set_output(old_states);
    if (twist == Twist::overwrites_cache) graph.add(ggml_scale_inplace(context, cache, 2));

    ggml_tensor* node =
        net.node(graph, ggml_reshape_4d(context, old_states, net.size, net.size, net.heads, net.sequences));
    const auto states_in = [&](ggml_tensor* tensor, Index rows_apart, std::size_t offset) {
        return ggml_view_3d(context, tensor, net.state(), net.sequences, net.kept(), row_bytes, rows_apart * row_bytes,
                            offset);
    };
    ggml_tensor* new_states = states_in(node, net.sequences, net.outputs() * sizeof(float));
    graph.add(ggml_cpy(context, new_states, states_in(cache, cells, row_bytes)));
    std::vector read = {cache, graph.add(ggml_view_1d(context, node, net.outputs(), 0))};
    if (twist == Twist::reads_old_states) read.push_back(graph.add(ggml_dup(context, old_states)));
    if (twist == Twist::reads_new_states) read.push_back(graph.add(ggml_dup(context, new_states)));

    graph.run(backend, 3);
    Cached cached{.copied_out = !std::isnan(values_of(old_states)[0]),
                  .copied_back = !std::isnan(values_of(new_states)[0])};
    for (const ggml_tensor* tensor : read) std::ranges::copy(values_of(tensor), std::back_inserter(cached.results));
    return cached;
}

TEST_F(Kernel, DeltaNetWorksInTheCacheOnlyWhereNothingCanTell) {
    for (unsigned seed = 0; seed < seeds(15); ++seed) {
        SCOPED_TRACE(seed);
        const auto twist = static_cast<Twist>(seed % 7);
        const Cached stock = run_cached(seed, twist, Backends::get().stock);
        const Cached own = run_cached(seed, twist, Backends::get().own);
        for (std::size_t i = 0; i < own.results.size(); ++i) ASSERT_NEAR(own.results[i], stock.results[i], 1e-5) << i;
        EXPECT_EQ(own.copied_out, twist != Twist::none && twist != Twist::reads_new_states);
        EXPECT_EQ(own.copied_back, twist == Twist::reads_new_states);
    }
}

}  // namespace
}  // namespace reprise::testing
