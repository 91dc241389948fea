// Who computes an operation, by the record of contests with ggml.
#include <regex>

#include "errors.h"

namespace reprise::testing {
namespace {

std::vector<std::string>& reported() {
    static std::vector<std::string> lines;
    return lines;
}

class Refereed : public Kernel {
protected:
    static void compete(const std::string& record) {
        reported().clear();
        engine::let_kernels_compete(record, true, [](const char* line) { reported().emplace_back(line); });
    }

    // The other tests of this process need the kernels to take everything.
    void TearDown() override {
        if (!IsSkipped()) engine::let_kernels_compete("", false, nullptr);
    }

    static bool takes(Graph& graph, ggml_tensor* node) {
        const std::uint64_t before = nodes_taken(graph.add(node)->op);
        graph.run(Backends::get().own, 1);
        return nodes_taken(node->op) > before;
    }

    static bool takes_matmul(ggml_type type, Index tokens) {
        Graph graph(0);
        return takes(graph, ggml_mul_mat(graph.context(), graph.random(type, {256, 32}),
                                         graph.random(GGML_TYPE_F32, {256, tokens})));
    }

    // Asks as the model loader does, with weights that have a buffer but no data.
    static bool repacks(ggml_type type, Index experts = 1) {
        ggml_backend_dev_t cpu = ggml_backend_get_device(Backends::get().own.get());
        const auto places = cpu_function<ggml_backend_dev_get_extra_bufts_t>("ggml_backend_dev_get_extra_bufts");
        for (const auto* place = places(cpu); *place != nullptr; ++place) {
            Graph graph(0);
            const ggml_backend_buffer_ptr buffer(ggml_backend_buft_alloc_buffer(*place, 0));
            ggml_tensor* weights = ggml_new_tensor_3d(graph.context(), type, 256, 32, experts);
            weights->buffer = buffer.get();
            ggml_tensor* inputs = ggml_new_tensor_2d(graph.context(), GGML_TYPE_F32, 256, 1);
            const ggml_tensor* node = experts == 1
                                          ? ggml_mul_mat(graph.context(), weights, inputs)
                                          : ggml_mul_mat_id(graph.context(), weights, inputs, graph.numbers({1}, {0}));
            if (ggml_backend_dev_supports_op(cpu, node)) return true;
        }
        return false;
    }
};

TEST_F(Refereed, EveryBatchGoesToWhoeverIsClearlyFasterOverall) {
    compete("q8_0 matmul: 80 200 80 200\nq5_0 matmul: 120 60 120 60\r\nq4_1 matmul: 97 97 97 97");
    for (const Index tokens : {1, 8, 96}) {
        EXPECT_TRUE(takes_matmul(GGML_TYPE_Q8_0, tokens));
        EXPECT_FALSE(takes_matmul(GGML_TYPE_Q5_0, tokens));
        EXPECT_TRUE(takes_matmul(GGML_TYPE_Q4_1, tokens));
    }
    EXPECT_EQ(reported(), std::vector<std::string>());
}

TEST_F(Refereed, WeightsAreRepackedWhereThatWinsOverall) {
    compete("q4_0 matmul: 150 300 100 50\nq4_0 experts: 150 300 90 200\nq4_K matmul: 50 100 60 100");
    EXPECT_TRUE(repacks(GGML_TYPE_Q4_0));
    EXPECT_FALSE(repacks(GGML_TYPE_Q4_0, 4));
    EXPECT_FALSE(repacks(GGML_TYPE_Q4_K)) << "ggml in plain memory is faster still";
}

TEST_F(Refereed, AttentionAndTheDeltaNetCanStayWithGgml) {
    for (const bool is_faster : {false, true}) {
        const std::string figures = is_faster ? ": 200 200 200 200\n" : ": 50 50 50 50\n";
        compete(std::string("q8_0 attention").append(figures).append("delta net").append(figures));
        Graph graph(0);
        const auto floats = [&](const std::vector<Index>& shape) { return graph.random(GGML_TYPE_F32, shape); };
        ggml_tensor* cache = graph.random(GGML_TYPE_Q8_0, {32, 32});
        ggml_tensor* attention = graph.add(ggml_flash_attn_ext(graph.context(), floats({32}), cache, cache,
                                                               graph.random(GGML_TYPE_F16, {32}), 1, 0, 0));
        ggml_tensor* net = graph.add(ggml_gated_delta_net(graph.context(), floats({16}), floats({16}), floats({16}),
                                                          floats({1}), floats({1}), floats({16, 16}), 1));
        EXPECT_EQ(takes(graph, attention), is_faster);
        EXPECT_EQ(takes(graph, net), is_faster);
    }
}

// The figures are times, so only their form is checked, and that they decide as they would when read back.
TEST_F(Refereed, AnUnknownOrDamagedLineIsMeasuredOnce) {
    compete("q4_0 matmul: 150 3");
    const auto decisions = [] {  // The first question holds the contest, whose own nodes would be counted.
        return std::array{repacks(GGML_TYPE_Q4_0), takes_matmul(GGML_TYPE_Q4_0, 1), takes_matmul(GGML_TYPE_Q4_0, 20)};
    };
    const std::array measured = decisions();
    ASSERT_EQ(reported().size(), 1);
    const std::string line = reported()[0];
    EXPECT_TRUE(std::regex_match(line, std::regex(R"(q4_0 matmul:( [1-9]\d*){4})"))) << line;
    compete(line);
    EXPECT_EQ(decisions(), measured);
    EXPECT_EQ(reported().size(), 0);
}

TEST_F(Refereed, EveryTypeCanBeMeasured) {
    compete("");
    for (const ggml_type type : kKernelTypes) {
        Graph graph(0);
        ggml_tensor* inputs = graph.random(GGML_TYPE_F32, {1024});
        const auto zeros = [&](Index experts) {
            ggml_tensor* weights = graph.empty(type, {1024, 16, experts});
            ggml_backend_tensor_memset(weights, 0, 0, ggml_nbytes(weights));
            return weights;
        };
        graph.add(ggml_mul_mat(graph.context(), zeros(1), inputs));
        takes(graph, ggml_mul_mat_id(graph.context(), zeros(2), inputs, graph.numbers({1}, {0})));
    }
    EXPECT_EQ(reported().size(), 2 * kKernelTypes.size());
    for (const std::string& line : reported()) std::cout << line << '\n';
}

}  // namespace
}  // namespace reprise::testing
