#include "plan.h"

#include <ggml-impl.h>

#include <algorithm>

#include "referee.h"

namespace reprise::kernels {

void Scratch::reserve(std::size_t bytes) {
    if (bytes <= bytes_) return;
    lines_ = std::make_unique_for_overwrite<Line[]>((bytes / kCacheLine) + 1);  // NOLINT(modernize-avoid-c-arrays)
    bytes_ = bytes;
}

void Plan::clear() {
    steps_.clear();
    nodes_.clear();
    quantized = dropped_ahead_ = nullptr;
    open_chain = nullptr;
    open_matmuls = nullptr;
}

void Plan::keep(ggml_tensor& node) {
    nodes_.push_back(&node);
    open_chain = nullptr;
    open_matmuls = nullptr;
}

bool Plan::is_faster_in_ggml(const ggml_tensor& node) const {
    return referee != nullptr && referee->leaves_to_ggml(node);
}

void Plan::take_back(const ggml_tensor& node) { std::erase(nodes_, &node); }

void Plan::add(Work work) {
    Step& step = steps_.emplace_back();
    step.work = std::move(work);
    step.claims = &claims_;
    step.number = ++steps_ever_;
    const auto run = [](ggml_tensor* /*node*/, int thread, int threads, void* self) {
        const Step& running = *static_cast<Step*>(self);
        running.work(Worker(thread, threads, *running.claims, running.number));
    };
    const ggml_custom_op_params call{.fun = run, .n_tasks = GGML_N_TASKS_MAX, .userdata = &step};
    ggml_set_op_params(&step.node, &call, sizeof(call));
    step.node.op = GGML_OP_CUSTOM;
    step.node.flags = GGML_TENSOR_FLAG_COMPUTE;
    std::ranges::fill(step.node.ne, 1);  // ggml skips an empty node.
    keep(step.node);
}

}  // namespace reprise::kernels
