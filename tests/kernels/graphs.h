// Builds small graphs with seeded values, and runs them with and without the kernels.
#pragma once

#include <ggml-cpp.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <span>
#include <vector>

#include "../../kernels/routines.h"
#include "engine/kernels.h"
#include "engine/runtime.h"

namespace reprise::testing {

using kernels::divide_up;
using kernels::Index;
using kernels::round_up;

inline constexpr std::array kKernelTypes = {
    GGML_TYPE_Q3_K,   GGML_TYPE_Q4_K,   GGML_TYPE_Q5_K,  GGML_TYPE_Q6_K, GGML_TYPE_IQ3_XXS, GGML_TYPE_IQ3_S,
    GGML_TYPE_IQ4_XS, GGML_TYPE_IQ4_NL, GGML_TYPE_MXFP4, GGML_TYPE_Q4_0, GGML_TYPE_Q4_1,    GGML_TYPE_Q5_0,
    GGML_TYPE_Q5_1,   GGML_TYPE_Q8_0,   GGML_TYPE_F16,   GGML_TYPE_BF16, GGML_TYPE_F32};

struct Backends {
    ggml_backend_ptr stock;
    ggml_backend_ptr own;  // Null where the kernels do not suit the processor.

    // Only a back end that is made after the plug-in is loaded has its kernels.
    static const Backends& get() {
        static const Backends kBoth = [] {
            const auto make = [] { return ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr); };
            engine::start();
            Backends both{.stock = ggml_backend_ptr(make())};
            if (engine::load_kernels()) both.own.reset(make());
            return both;
        }();
        return kBoth;
    }
};

template <class Function>
Function cpu_function(const char* name) {
    return reinterpret_cast<Function>(ggml_backend_reg_get_proc_address(ggml_backend_reg_by_name("CPU"), name));
}

// Reads any type but the integers, and any view whose rows are whole.
inline std::vector<float> values_of(const ggml_tensor* tensor) {
    std::vector<float> values(ggml_nelements(tensor));
    for (Index row = 0; row < ggml_nrows(tensor); ++row) {
        const Index matrix = row / tensor->ne[1];
        const char* from = static_cast<const char*>(tensor->data) + (row % tensor->ne[1] * tensor->nb[1]) +
                           (matrix % tensor->ne[2] * tensor->nb[2]) + (matrix / tensor->ne[2] * tensor->nb[3]);
        float* to = &values[row * tensor->ne[0]];
        if (tensor->type == GGML_TYPE_F32) {
            std::copy_n(reinterpret_cast<const float*>(from), tensor->ne[0], to);
        } else {
            ggml_get_type_traits(tensor->type)->to_float(from, to, tensor->ne[0]);
        }
    }
    return values;
}

class Graph {
public:
    explicit Graph(unsigned seed) : random_(seed) {}

    Index between(Index least, Index most) { return std::uniform_int_distribution<Index>(least, most)(random_); }
    Index one_of(std::initializer_list<Index> choices) { return choices.begin()[between(0, std::ssize(choices) - 1)]; }

    std::vector<float> noise(Index count, float spread = 1) {
        std::vector<float> values(count);
        std::normal_distribution<float> normal(0, spread);
        std::ranges::generate(values, [&] { return normal(random_); });
        return values;
    }

    // Each has a buffer of its own, so that a sanitizer sees a read past its end.
    ggml_tensor* empty(ggml_type type, std::vector<Index> shape, ggml_backend_buffer_type_t place = nullptr) {
        ggml_tensor* tensor = ggml_new_tensor(context(), type, static_cast<int>(shape.size()), shape.data());
        if (place == nullptr) place = ggml_backend_cpu_buffer_type();
        ggml_backend_buffer_t buffer =
            buffers_.emplace_back(ggml_backend_buft_alloc_buffer(place, ggml_nbytes(tensor))).get();
        ggml_backend_buffer_set_usage(buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
        ggml_backend_tensor_alloc(buffer, tensor, ggml_backend_buffer_get_base(buffer));
        return tensor;
    }

    static void fill(ggml_tensor* tensor, std::span<const float> values) {
        std::vector<char> bytes(ggml_nbytes(tensor));
        ggml_quantize_chunk(tensor->type, values.data(), bytes.data(), 0, ggml_nrows(tensor), tensor->ne[0], nullptr);
        ggml_backend_tensor_set(tensor, bytes.data(), 0, bytes.size());
    }

    ggml_tensor* random(ggml_type type, const std::vector<Index>& shape, float spread = 1) {
        ggml_tensor* tensor = empty(type, shape);
        fill(tensor, noise(ggml_nelements(tensor), spread));
        return tensor;
    }

    ggml_tensor* numbers(const std::vector<Index>& shape, const std::vector<std::int32_t>& values) {
        ggml_tensor* tensor = empty(GGML_TYPE_I32, shape);
        ggml_set_input(tensor);
        ggml_backend_tensor_set(tensor, values.data(), 0, ggml_nbytes(tensor));
        return tensor;
    }

    ggml_context* context() const { return context_.get(); }

    ggml_cgraph* nodes() const { return graph_; }

    // Nodes run in the order of these calls.
    ggml_tensor* add(ggml_tensor* node) {
        ggml_build_forward_expand(graph_, node);
        return node;
    }

    void run(const ggml_backend_ptr& backend, Index threads) {
        if (!results_) results_.reset(ggml_backend_alloc_ctx_tensors(context(), backend.get()));
        if (clears) ggml_backend_buffer_clear(results_.get(), 0xFF);  // What is not written is then not a number.
        cpu_function<ggml_backend_set_n_threads_t>("ggml_backend_set_n_threads")(backend.get(),
                                                                                 static_cast<int>(threads));
        engine::require(ggml_backend_graph_compute(backend.get(), graph_) == GGML_STATUS_SUCCESS, "a graph failed");
    }

    bool clears = true;

private:
    static constexpr std::size_t kRoom = 1U << 20U;
    std::mt19937 random_;
    ggml_context_ptr context_{ggml_init({.mem_size = kRoom, .no_alloc = true})};
    ggml_cgraph* graph_ = ggml_new_graph(context());
    std::vector<ggml_backend_buffer_ptr> buffers_;
    ggml_backend_buffer_ptr results_;
};

}  // namespace reprise::testing
