#include "contest.h"

#include <emmintrin.h>
#include <ggml-cpp.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <new>
#include <vector>

#include "tensors.h"

namespace reprise::kernels {
namespace {

constexpr Index kManyTokens = 96;
constexpr int kRounds = 7;

template <class Function>
Function cpu_function(ggml_backend_t backend, const char* name) {
    ggml_backend_reg_t cpu = ggml_backend_dev_backend_reg(ggml_backend_get_device(backend));
    return reinterpret_cast<Function>(ggml_backend_reg_get_proc_address(cpu, name));
}

// A graph of one node, for one back end.
class Entry {
public:
    Entry(Subject subject, Index tokens, ggml_backend_t backend, ggml_backend_buffer_type_t place = nullptr)
        : backend_(backend), place_(place) {
        if (!context_) throw std::bad_alloc();
        graph_ = ggml_new_graph_custom(context_.get(), kTensors, false);
        node_ = allocated(node_for(subject, tokens), nullptr);
        ggml_build_forward_expand(graph_, node_);
    }

    bool is_supported() const { return ggml_backend_supports_op(backend_, node_); }

    // A model's weights and state come from memory, so they are first put out of the CPU's caches.
    void run() {
        for (const ggml_tensor* tensor : stored_) {
            for (std::size_t at = 0; at < ggml_nbytes(tensor); at += kCacheLine)
                _mm_clflush(static_cast<const std::byte*>(tensor->data) + at);
        }
        _mm_mfence();
        const auto start = std::chrono::steady_clock::now();
        if (ggml_backend_graph_compute(backend_, graph_) != GGML_STATUS_SUCCESS) throw std::bad_alloc();
        best_ = std::min(best_, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }

    // Whatever else the machine does can only make a run slower, so the fastest counts.
    int percent_of(const Entry& other) const { return static_cast<int>(std::min(1e6, 100 * best_ / other.best_)); }

    // Weights must not be repacked before it is known that their place takes them.
    void fill() {
        for (ggml_tensor* tensor : inputs_) {
            // With this in every byte, a number or a scale of any type is an ordinary one.
            const std::vector<std::uint8_t> bytes(ggml_nbytes(tensor), 0x3C);
            ggml_backend_tensor_set(tensor, bytes.data(), 0, bytes.size());
        }
    }

private:
    static constexpr std::size_t kTensors = 16;

    ggml_tensor* allocated(ggml_tensor* tensor, ggml_backend_buffer_type_t place) {
        if (place == nullptr) place = ggml_backend_cpu_buffer_type();
        ggml_backend_buffer_t buffer =
            buffers_
                .emplace_back(ggml_backend_buft_alloc_buffer(place, ggml_backend_buft_get_alloc_size(place, tensor)))
                .get();
        if (buffer == nullptr) throw std::bad_alloc();
        ggml_backend_buffer_set_usage(buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
        ggml_backend_tensor_alloc(buffer, tensor, ggml_backend_buffer_get_base(buffer));
        return tensor;
    }

    ggml_tensor* tensor(ggml_type type, std::vector<Index> shape, ggml_backend_buffer_type_t place = nullptr) {
        return allocated(ggml_new_tensor(context_.get(), type, static_cast<int>(shape.size()), shape.data()), place);
    }
    ggml_tensor* floats(const std::vector<Index>& shape) { return inputs_.emplace_back(tensor(GGML_TYPE_F32, shape)); }
    ggml_tensor* stored(ggml_type type, const std::vector<Index>& shape) {
        return stored_.emplace_back(inputs_.emplace_back(tensor(type, shape, place_)));
    }

    ggml_tensor* node_for(Subject subject, Index tokens) {
        constexpr Index kWidth = 2048;
        constexpr Index kHead = 128;
        constexpr Index kHeads = 4;
        ggml_context* context = context_.get();
        if (subject.operation == GGML_OP_MUL_MAT)
            return ggml_mul_mat(context, stored(subject.type, {kWidth, 384}), floats({kWidth, tokens}));
        if (subject.operation == GGML_OP_MUL_MAT_ID) {
            // An expert gets few of a batch's tokens. ggml repacks no stack of a single expert.
            const Index experts = tokens == 1 ? 2 : 4;
            ggml_tensor* choices = tensor(GGML_TYPE_I32, {1, tokens});
            for (Index i = 0; i < tokens; ++i)
                *row_of<std::int32_t>(*choices, i) = static_cast<std::int32_t>(i % experts);
            return ggml_mul_mat_id(context, stored(subject.type, {kWidth, 256, experts}), floats({kWidth, 1, tokens}),
                                   choices);
        }
        if (subject.operation == GGML_OP_FLASH_ATTN_EXT) {
            const Index cells = tokens == 1 ? 2048 : 512;
            ggml_tensor* mask = tensor(GGML_TYPE_F16, {cells, tokens});
            std::memset(mask->data, 0, ggml_nbytes(mask));
            return ggml_flash_attn_ext(context, floats({kHead, tokens, kHeads}), stored(subject.type, {kHead, cells}),
                                       stored(subject.type, {kHead, cells}), mask, 1.0F / kHead, 0, 0);
        }
        const auto by_head = [&](Index size) { return floats({size, kHeads, tokens}); };
        return ggml_gated_delta_net(context, by_head(kHead), by_head(kHead), by_head(kHead), by_head(1), by_head(1),
                                    stored(GGML_TYPE_F32, {kHead, kHead, kHeads}), 1);
    }

    ggml_backend_t backend_;
    ggml_backend_buffer_type_t place_;
    ggml_context_ptr context_{
        ggml_init({.mem_size = (kTensors * ggml_tensor_overhead()) + ggml_graph_overhead_custom(kTensors, false),
                   .no_alloc = true})};
    std::vector<ggml_backend_buffer_ptr> buffers_;
    std::vector<ggml_tensor*> inputs_;
    std::vector<ggml_tensor*> stored_;
    ggml_cgraph* graph_ = nullptr;
    ggml_tensor* node_ = nullptr;
    double best_ = std::numeric_limits<double>::max();
};

// Like the model loader, this takes the first of ggml's own layouts that suits the weights.
void enter_repacked(std::deque<Entry>& entries, Subject subject, Index tokens, ggml_backend_t stock) {
    if (subject.operation != GGML_OP_MUL_MAT && subject.operation != GGML_OP_MUL_MAT_ID) return;
    const auto places = cpu_function<ggml_backend_dev_get_extra_bufts_t>(stock, "ggml_backend_dev_get_extra_bufts");
    for (const auto* place = places(ggml_backend_get_device(stock)); *place != nullptr; ++place) {
        if (entries.emplace_back(subject, tokens, stock, *place).is_supported()) return;
        entries.pop_back();
    }
}

}  // namespace

Result hold_contest(Subject subject, ggml_backend_t own, ggml_backend_t stock) {
    for (ggml_backend_t backend : {own, stock})
        cpu_function<ggml_backend_set_n_threads_t>(backend, "ggml_backend_set_n_threads")(backend, 1);
    Result result{};
    for (std::size_t size = 0; size < 2; ++size) {
        const Index tokens = size == 0 ? 1 : kManyTokens;
        std::deque<Entry> entries;
        entries.emplace_back(subject, tokens, own);
        entries.emplace_back(subject, tokens, stock);
        enter_repacked(entries, subject, tokens, stock);
        std::ranges::for_each(entries, &Entry::fill);
        for (int round = 0; round < kRounds; ++round) std::ranges::for_each(entries, &Entry::run);
        result.plain[size] = entries[1].percent_of(entries[0]);
        result.repacked[size] = entries.back().percent_of(entries[0]);
    }
    return result;
}

}  // namespace reprise::kernels
