// Times the kernels beside ggml's. Usage: kernel_speed [TYPE... | attention | overhead | roofline | MODEL.gguf]
// [TOKENS...] By default it prints the machine's roofline and the matmuls of all types. With a model it times calls
// that verify drafts.
#include <fmt/ranges.h>
#include <immintrin.h>
#include <llama-cpp.h>

#include <chrono>
#include <cstring>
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
        constexpr Index kStreams = 4;  // One stream does not reach the bandwidth.
        for (Index i = 0; i < kBytes / kStreams; i += 64) {
            for (Index stream = 0; stream < kStreams; ++stream)
                asm volatile("" : : "r"(own[(stream * kBytes / kStreams) + i]));
        }
    });
    fmt::print("{} cores: {:.0f} G operations on bytes and {:.1f} GB from memory, a second\n\n", os::usable_cores(),
               operations, bytes);
}

constexpr Index kWidth = 2048;
constexpr Index kExperts = 256;
constexpr Index kExpertsUsed = 8;

ggml_tensor* product_with(Graph& graph, ggml_tensor* matrix, Index tokens) {
    if (matrix->ne[2] == 1)
        return ggml_mul_mat(graph.context(), matrix, graph.random(GGML_TYPE_F32, {matrix->ne[0], tokens}));
    constexpr Index kAmong = kExperts / kExpertsUsed;
    std::vector<std::int32_t> choices(kExpertsUsed * tokens);
    for (Index i = 0; i < std::ssize(choices); ++i)
        choices[i] = static_cast<std::int32_t>((i % kExpertsUsed * kAmong) + graph.between(0, kAmong - 1));
    ggml_tensor* inputs = graph.random(GGML_TYPE_F32, {matrix->ne[0], 1, tokens});
    return ggml_mul_mat_id(graph.context(), matrix, inputs, graph.numbers({kExpertsUsed, tokens}, choices));
}

// The buffer type that llama.cpp would give such weights without the kernels. Null is plain memory.
ggml_backend_buffer_type_t stock_place(ggml_type type, Index experts) {
    ggml_backend_dev_t cpu = ggml_backend_get_device(Backends::get().stock.get());
    const auto places = cpu_function<ggml_backend_dev_get_extra_bufts_t>("ggml_backend_dev_get_extra_bufts");
    for (const auto* place = places(cpu); *place != nullptr; ++place) {
        Graph graph(0);
        if (ggml_backend_dev_supports_op(cpu, product_with(graph, graph.empty(type, {256, 32, experts}, *place), 1)))
            return *place;
    }
    return nullptr;
}

void print_heading(std::string_view subject, std::span<const Index> sizes) {
    fmt::print("| {} | {} |\n|---|", subject, fmt::join(sizes, " | "));
    for (std::size_t i = 0; i < sizes.size(); ++i) fmt::print("--:|");
    fmt::print("\n");
}

// Prints the first graph's speed on the kernels, and its ratio to the second's on ggml.
void print_cell(std::array<Graph, 2>& graphs, double operations, int rounds) {
    graphs[0].clears = graphs[1].clears = false;
    const auto seconds = median_seconds({[&] { graphs[0].run(Backends::get().own, os::usable_cores()); },
                                         [&] { graphs[1].run(Backends::get().stock, os::usable_cores()); }},
                                        rounds);
    fmt::print(" {:.0f} ({:.2f}) |", operations / seconds[0] / 1e9, seconds[1] / seconds[0]);
}

// Together the matrices are larger than a processor's caches.
void print_products(ggml_type type, Index experts, std::span<const Index> sizes) {
    const Index rows = experts > 1 ? 512 : 4096;
    const Index matrices = (1U << 28U) / kWidth / rows / experts;
    Graph source(0);
    const ggml_tensor* sample = source.random(type, {kWidth, 64});
    const std::span sample_bytes(static_cast<const char*>(sample->data), ggml_nbytes(sample));
    std::vector<char> bytes;
    for (Index row = 0; row < rows * experts; row += 64)
        bytes.insert(bytes.end(), sample_bytes.begin(), sample_bytes.end());
    std::array<std::vector<ggml_tensor*>, 2> weights;
    ggml_backend_buffer_type_t place = stock_place(type, experts);
    for (Index i = 0; i < 2 * matrices; ++i) {
        ggml_tensor* matrix = source.empty(type, {kWidth, rows, experts}, i % 2 == 0 ? nullptr : place);
        ggml_backend_tensor_set(weights[i % 2].emplace_back(matrix), bytes.data(), 0, bytes.size());
    }

    fmt::print("| {}{} |", ggml_type_name(type), experts > 1 ? ", experts" : "");
    for (const Index tokens : sizes) {
        const Index nodes = std::clamp<Index>((experts > 1 ? 32 : 256) / tokens, 1, 32);
        std::array graphs = {Graph(0), Graph(0)};
        for (std::size_t side = 0; side < 2; ++side) {
            for (Index i = 0; i < nodes; ++i)
                graphs[side].add(product_with(graphs[side], weights[side][i % matrices], tokens));
        }
        const Index used = experts > 1 ? kExpertsUsed : 1;
        print_cell(graphs, static_cast<double>(2 * kWidth * rows * nodes * used * tokens), tokens > 8 ? 5 : 9);
    }
    fmt::print("\n");
}

void print_all_products(std::span<const ggml_type> types, std::span<const Index> sizes) {
    print_roofline();
    fmt::print("G operations a second (over ggml's), by tokens\n\n");
    print_heading("weights", sizes);
    for (const Index experts : {Index{1}, kExperts}) {
        for (const ggml_type type : types) print_products(type, experts, sizes);
    }
}

// With the rest of a model on a GPU, each layer's experts are a graph of their own. These have next to no weights.
void print_overhead() {
    constexpr Index kSize = 32;
    constexpr int kCalls = 1000;
    std::array graphs = {Graph(0), Graph(0)};
    for (Graph& graph : graphs) {
        ggml_context* context = graph.context();
        const auto weights = [&] { return graph.random(GGML_TYPE_Q8_0, {kSize, kSize, kExperts}); };
        ggml_tensor* gates = product_with(graph, weights(), 1);
        ggml_tensor* values = ggml_mul_mat_id(context, weights(), gates->src[1], gates->src[2]);
        graph.add(ggml_mul_mat_id(context, weights(), ggml_swiglu_split(context, gates, values), gates->src[2]));
        graph.clears = false;
    }
    const auto calls = [threads = os::usable_cores()](Graph& graph, const ggml_backend_ptr& backend) {
        graph.run(backend, threads);
        return [&] {
            for (int i = 0; i < kCalls; ++i) ggml_backend_graph_compute(backend.get(), graph.nodes());
        };
    };
    const auto seconds =
        median_seconds({calls(graphs[0], Backends::get().own), calls(graphs[1], Backends::get().stock)}, 9);
    fmt::print("A layer's experts take at least {:.1f} microseconds, and {:.1f} with ggml\n", 1e6 * seconds[0] / kCalls,
               1e6 * seconds[1] / kCalls);
}

// The heads are those of Qwen3.5-35B-A3B.
void print_attention(std::span<const Index> sizes) {
    constexpr Index kSize = 256;
    constexpr Index kHeads = 16;
    constexpr Index kShared = 2;
    constexpr Index kCells = 16384;
    constexpr Index kLayers = 6;
    fmt::print("G operations a second (over ggml's) after {} tokens, by tokens\n\n", kCells);
    print_heading("cache", sizes);
    for (const ggml_type type : {GGML_TYPE_F16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0}) {
        Graph source(0);
        const ggml_tensor* sample = source.random(type, {kSize, kShared, kCells});
        std::vector<ggml_tensor*> caches;
        for (Index i = 0; i < 2 * kLayers; ++i) {
            ggml_tensor* cache = source.empty(type, {kSize, kShared, kCells});
            ggml_backend_tensor_set(caches.emplace_back(cache), sample->data, 0, ggml_nbytes(sample));
        }
        fmt::print("| {} |", ggml_type_name(type));
        for (const Index tokens : sizes) {
            const Index layers = divide_up(kLayers, tokens);
            std::array graphs = {Graph(0), Graph(0)};
            for (Graph& graph : graphs) {
                const auto by_head = [&](ggml_tensor* tensor) {
                    return ggml_permute(graph.context(), tensor, 0, 2, 1, 3);
                };
                ggml_tensor* mask = graph.empty(GGML_TYPE_F16, {kCells, tokens});
                std::memset(mask->data, 0, ggml_nbytes(mask));
                for (Index i = 0; i < layers; ++i) {
                    graph.add(ggml_flash_attn_ext(
                        graph.context(), by_head(graph.random(GGML_TYPE_F32, {kSize, kHeads, tokens})),
                        by_head(caches[2 * i]), by_head(caches[(2 * i) + 1]), mask, 0.06F, 0, 0));
                }
            }
            print_cell(graphs, static_cast<double>(4 * kSize * kHeads * kCells * tokens * layers), tokens > 8 ? 3 : 7);
        }
        fmt::print("\n");
    }
}

// Its calls are as those that verify drafts: one sequence, logits for every token, and three states to roll back to.
class Verifier {
public:
    explicit Verifier(const char* path) : model_(llama_model_load_from_file(path, llama_model_default_params())) {
        if (!model_) throw engine::Error("cannot load the model");
        llama_context_params params = llama_context_default_params();
        params.n_ctx = kCells;
        params.n_rs_seq = 3;
        params.n_threads = params.n_threads_batch = os::usable_cores();
        context_.reset(llama_init_from_model(model_.get(), params));
        if (!context_) throw engine::Error("cannot create the context");
        batch_.reset(llama_batch_ext_init(context_.get()));
    }

    void call(int tokens) {
        if (position_ + tokens > kCells) {
            llama_memory_clear(llama_get_memory(context_.get()), false);
            position_ = 0;
        }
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
    static constexpr int kCells = 8192;

    llama_model_ptr model_;
    llama_context_ptr context_;
    std::unique_ptr<llama_batch_ext, void (*)(llama_batch_ext*)> batch_{nullptr, llama_batch_ext_free};
    int position_ = 0;
};

void print_calls(const char* path, std::span<const Index> sizes) {
    // The engine builds its graph anew when the size changes, which only a small call would notice.
    const auto calls_of = [](Index tokens) { return std::clamp<Index>(32 / tokens, 1, 8); };
    engine::start();
    Verifier stock(path);
    engine::require(engine::load_kernels(), "the kernels did not load");
    Verifier own(path);
    std::vector<Work> works;
    for (const Index tokens : sizes) {
        for (Verifier* verifier : {&own, &stock})
            works.emplace_back([=] {
                for (Index i = 0; i < calls_of(tokens); ++i) verifier->call(static_cast<int>(tokens));
            });
    }
    std::vector<double> seconds = median_seconds(works, 9);
    for (std::size_t i = 0; i < works.size(); ++i) seconds[i] /= static_cast<double>(calls_of(sizes[i / 2]));
    fmt::print("| tokens in a call | ms | over one token | ggml's, ms | over one token |\n|--:|--:|--:|--:|--:|\n");
    for (std::size_t i = 0; i < works.size(); i += 2) {
        fmt::print("| {} | {:.1f} | {:.2f} | {:.1f} | {:.2f} |\n", sizes[i / 2], 1000 * seconds[i],
                   seconds[i] / seconds[0], 1000 * seconds[i + 1], seconds[i + 1] / seconds[1]);
    }
}

void run(std::span<char* const> words) {
    std::vector<ggml_type> types;
    std::vector<Index> sizes;
    std::string subject;
    for (const std::string word : words) {
        const auto* type = std::ranges::find(kKernelTypes, word, ggml_type_name);
        if (type != kKernelTypes.end()) {
            types.push_back(*type);
        } else if (const Index size = std::strtol(word.c_str(), nullptr, 10);
                   size > 0 && std::to_string(size) == word) {
            sizes.push_back(size);
        } else {
            subject = word;
        }
    }
    const auto sizes_or = [&](const std::vector<Index>& usual) { return sizes.empty() ? usual : sizes; };
    if (types.empty()) types.assign(kKernelTypes.begin(), kKernelTypes.end());
    if (subject == "roofline") {
        print_roofline();
    } else if (subject.ends_with(".gguf")) {
        print_calls(subject.c_str(), sizes_or({1, 2, 4, 8}));
    } else if (!Backends::get().own) {
        throw engine::Error("the kernels did not load");
    } else if (subject == "attention") {
        print_attention(sizes_or({1, 4, 64}));
    } else if (subject == "overhead") {
        print_overhead();
    } else if (subject.empty()) {
        print_all_products(types, sizes_or({1, 2, 4, 8, 64, 512}));
    } else {
        throw engine::Error(fmt::format("'{}' is no subject, weight type, model or number of tokens", subject));
    }
}

}  // namespace
}  // namespace reprise::testing

int main(int argc, char** argv) {  // NOLINT(misc-const-correctness): the standard fixes the signature
    try {
        reprise::testing::run(std::span(argv, argc).subspan(1));
        return 0;
    } catch (const std::exception& error) {
        std::fputs(error.what(), stderr);
        return 1;
    }
}
