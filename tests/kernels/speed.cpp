// Prints the machine's roofline and each product's speed beside ggml's, or, given a model, the time of its calls.
// Usage: kernel_speed [MODEL]
#include <fmt/format.h>
#include <immintrin.h>
#include <llama-cpp.h>

#include <chrono>
#include <functional>
#include <thread>

#include "base/os.h"
#include "graphs.h"

namespace reprise::testing {
namespace {

using Work = std::function<void()>;

// The works take turns, so that the machine's drift hits them alike.
std::vector<double> median_seconds(const std::vector<Work>& works, int rounds) {
    std::vector<std::vector<double>> times(works.size());
    for (int round = 0; round < rounds; ++round) {
        for (std::size_t i = 0; i < works.size(); ++i) {
            const auto start = std::chrono::steady_clock::now();
            works[i]();
            times[i].push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
        }
    }
    std::vector<double> medians;
    for (std::vector<double>& each : times) {
        std::ranges::sort(each);
        medians.push_back(each[each.size() / 2]);
    }
    return medians;
}

// In billions a second, if each core's `work` does `amount`.
double rate_on_all_cores(double amount, const Work& work) {
    const auto together = [&] {
        std::vector<std::jthread> threads(os::usable_cores());
        for (std::jthread& thread : threads) thread = std::jthread(work);
    };
    return amount * os::usable_cores() / median_seconds({together}, 9)[0] / 1e9;
}

void print_roofline() {
    constexpr Index kTurns = 10'000'000;
    const double operations = rate_on_all_cores(kTurns * 8 * 64, [] {
        for (Index i = 0; i < kTurns; ++i) {
            asm volatile(
                ".irp r,0,1,2,3,4,5,6,7; vpmaddubsw %%ymm8,%%ymm9,%%ymm10; vpaddw %%ymm10,%%ymm\\r,%%ymm\\r; .endr" ::
                    : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm10");
        }
    });
    constexpr Index kBytes = 1U << 28U;
    const std::vector<char> memory(kBytes * os::usable_cores(), 1);
    std::atomic<Index> turn = 0;
    const double bytes = rate_on_all_cores(kBytes, [&] {
        const char* own = &memory[turn++ % os::usable_cores() * kBytes];
        for (Index i = 0; i < kBytes; i += 64) {
            __builtin_prefetch(&own[std::min(i + 3072, kBytes - 1)]);
            asm volatile("" : : "r"(own[i]));
        }
    });
    fmt::print("{} cores: {:.0f} G operations on bytes and {:.1f} GB from memory, a second\n\n", os::usable_cores(),
               operations, bytes);
}

// As llama.cpp would place them on a processor with AVX2.
ggml_backend_buffer_type_t stock_place(ggml_type type) {
    if (type != GGML_TYPE_Q4_0 && type != GGML_TYPE_Q4_K) return nullptr;
    const auto places = cpu_function<ggml_backend_dev_get_extra_bufts_t>("ggml_backend_dev_get_extra_bufts");
    for (const auto* place = places(ggml_backend_get_device(Backends::get().stock.get())); *place != nullptr; ++place) {
        if (ggml_backend_buft_name(*place) == std::string_view("CPU_REPACK")) return *place;
    }
    return nullptr;
}

// A token takes one expert from each eight.
ggml_tensor* product_with(Graph& graph, ggml_tensor* matrix, Index used, Index tokens) {
    if (matrix->ne[2] == 1)
        return ggml_mul_mat(graph.context(), matrix, graph.random(GGML_TYPE_F32, {matrix->ne[0], tokens}));
    std::vector<std::int32_t> choices(used * tokens);
    for (Index i = 0; i < used * tokens; ++i)
        choices[i] = static_cast<std::int32_t>((i % used * 8) + graph.between(0, 7));
    ggml_tensor* inputs = graph.random(GGML_TYPE_F32, {matrix->ne[0], 1, tokens});
    return ggml_mul_mat_id(graph.context(), matrix, inputs, graph.numbers({used, tokens}, choices));
}

// Together the matrices are larger than a processor's caches.
void print_products(ggml_type type, Index experts) {
    constexpr Index kWidth = 2048;
    const Index rows = experts > 1 ? 512 : 4096;
    const Index matrices = (1U << 28U) / kWidth / rows / experts;
    Graph source(0);
    const ggml_tensor* sample = source.random(type, {kWidth, 64});
    std::vector<char> bytes;
    for (Index row = 0; row < rows * experts; row += 64)
        bytes.insert(bytes.end(), static_cast<char*>(sample->data),
                     static_cast<char*>(sample->data) + ggml_nbytes(sample));
    std::array<std::vector<ggml_tensor*>, 2> weights;
    for (Index i = 0; i < 2 * matrices; ++i) {
        ggml_tensor* matrix = source.empty(type, {kWidth, rows, experts}, i % 2 == 0 ? nullptr : stock_place(type));
        ggml_backend_tensor_set(weights[i % 2].emplace_back(matrix), bytes.data(), 0, bytes.size());
    }

    fmt::print("| {}{} |", ggml_type_name(type), experts > 1 ? ", experts" : "");
    for (const Index tokens : {1, 2, 4, 8, 16, 128}) {
        const Index used = std::max<Index>(1, experts / 8);
        std::array graphs = {Graph(0), Graph(0)};
        for (std::size_t side = 0; side < 2; ++side) {
            Graph& graph = graphs[side];
            graph.clears = false;
            for (ggml_tensor* matrix : weights[side]) graph.add(product_with(graph, matrix, used, tokens));
        }
        const auto seconds = median_seconds({[&] { graphs[0].run(Backends::get().own, os::usable_cores()); },
                                             [&] { graphs[1].run(Backends::get().stock, os::usable_cores()); }},
                                            tokens > 16 ? 5 : 15);
        const auto operations = static_cast<double>(2 * kWidth * rows * matrices * used * tokens);
        fmt::print(" {:.0f} ({:.2f}) |", operations / seconds[0] / 1e9, seconds[1] / seconds[0]);
    }
    fmt::print("\n");
}

void print_all_products() {
    engine::require(Backends::get().own != nullptr, "the kernels did not load");
    print_roofline();
    fmt::print(
        "G operations a second (over ggml's), by tokens\n\n| weights | 1 | 2 | 4 | 8 | 16 | 128 "
        "|\n|---|--:|--:|--:|--:|--:|--:|\n");
    for (const Index experts : {1, 32}) {
        for (const ggml_type type :
             {GGML_TYPE_Q4_K, GGML_TYPE_Q5_K, GGML_TYPE_Q6_K, GGML_TYPE_Q4_0, GGML_TYPE_Q8_0, GGML_TYPE_IQ4_XS})
            print_products(type, experts);
    }
}

// Its calls are as those that verify drafts: one sequence, logits for every token, and three states to roll back to.
class Verifier {
public:
    explicit Verifier(const char* path) : model_(llama_model_load_from_file(path, llama_model_default_params())) {
        if (!model_) throw engine::Error("cannot load the model");
        llama_context_params params = llama_context_default_params();
        params.n_ctx = 8192;
        params.n_rs_seq = 3;
        params.n_threads = params.n_threads_batch = os::usable_cores();
        context_.reset(llama_init_from_model(model_.get(), params));
        if (!context_) throw engine::Error("cannot create the context");
        batch_.reset(llama_batch_ext_init(context_.get()));
    }

    void call(int tokens) {
        for (int i = 0; i < tokens; ++i, ++position_) {
            const int index = llama_batch_ext_add_token(batch_.get(), 0, 100 + i);
            llama_batch_ext_set_pos(batch_.get(), index, &position_);
            llama_batch_ext_set_output_logits(batch_.get(), index, true);
        }
        if (llama_process(context_.get(), LLAMA_PROCESS_TYPE_DECODE, batch_.get()) != 0)
            throw engine::Error("a call failed");
        llama_synchronize(context_.get());
        llama_batch_ext_clear(batch_.get());
    }

private:
    llama_model_ptr model_;
    llama_context_ptr context_;
    std::unique_ptr<llama_batch_ext, void (*)(llama_batch_ext*)> batch_{nullptr, llama_batch_ext_free};
    int position_ = 0;
};

void print_calls(const char* path) {
    constexpr std::array kSizes = {1, 2, 4, 8};
    constexpr int kRun = 8;  // The engine builds its graph anew when the size changes.
    engine::start();
    Verifier stock(path);
    engine::require(engine::load_kernels(), "the kernels did not load");
    Verifier own(path);
    std::vector<Work> works;
    for (const int tokens : kSizes) {
        for (Verifier* verifier : {&own, &stock})
            works.emplace_back([=] {
                for (int i = 0; i < kRun; ++i) verifier->call(tokens);
            });
    }
    const std::vector<double> seconds = median_seconds(works, 9);
    fmt::print("| tokens in a call | ms | over one token | ggml's, ms | over one token |\n|--:|--:|--:|--:|--:|\n");
    for (std::size_t i = 0; i < works.size(); i += 2) {
        fmt::print("| {} | {:.1f} | {:.2f} | {:.1f} | {:.2f} |\n", kSizes[i / 2], 1000 * seconds[i] / kRun,
                   seconds[i] / seconds[0], 1000 * seconds[i + 1] / kRun, seconds[i + 1] / seconds[1]);
    }
}

}  // namespace
}  // namespace reprise::testing

int main(int argc, char** argv) {  // NOLINT(misc-const-correctness): the standard fixes the signature
    try {
        if (argc > 1) {
            reprise::testing::print_calls(argv[1]);
        } else {
            reprise::testing::print_all_products();
        }
        return 0;
    } catch (const std::exception& error) {
        std::fputs(error.what(), stderr);
        return 1;
    }
}
