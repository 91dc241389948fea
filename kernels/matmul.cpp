// Turns a matmul node into steps: quantize the activations, sort the tokens by expert, and split the weight rows among
// the threads.
#include <ggml-backend.h>

#include <numeric>
#include <utility>

#include "operations.h"
#include "tensors.h"

namespace reprise::kernels {
namespace {

// A dense matmul is treated as a mixture of experts with a single expert, which all tokens chose.
class Matmul {
public:
    Matmul(const ggml_tensor& node, const Multiplier& multiplier)
        : node_(&node), multiplier_(&multiplier),
          weights_(node.src[0]),
          choices_(node.op == GGML_OP_MUL_MAT_ID ? node.src[2] : nullptr),
          tokens_(ggml_nrows(&node)),
          starts_(weights_->ne[2] + 2) {
        chosen_.reserve(weights_->ne[2]);
    }

    // The choices of experts are known only once the nodes before have run.
    void sort_tokens(const std::byte* inputs) {
        const Index count = std::ssize(tokens_);
        for (Index i = 0; i < count; ++i) ++starts_[expert_of(i) + 2];
        std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
        const Index bytes = weights_->ne[0] / kBlock * multiplier_->block_bytes;
        for (Index i = 0; i < count; ++i)
            tokens_[starts_[expert_of(i) + 1]++] = {inputs + (input_of(i) * bytes), nth_row(*node_, i)};
        for (Index expert = 0; expert < weights_->ne[2]; ++expert) {
            if (starts_[expert + 1] > starts_[expert]) chosen_.push_back(expert);
        }
    }

    void run(const Worker& worker) const {
        const Index rows = weights_->ne[1];
        const Index piece_rows = rows_at_a_time(worker.count());
        const Index pieces = divide_up(rows, piece_rows);
        worker.share(pieces * std::ssize(chosen_), [&](Index piece) {
            const Index expert = chosen_[piece / pieces];
            const Index first = piece % pieces * piece_rows;
            multiplier_->multiply({.matrix = row_of<std::byte>(*weights_, 0, expert),
                                          .row_bytes = static_cast<Index>(weights_->nb[1]),
                                          .width = weights_->ne[0],
                                          .first = first,
                                          .end = std::min(rows, first + piece_rows)},
                                         {tokens_.begin() + starts_[expert], tokens_.begin() + starts_[expert + 1]});
        });
    }

private:
    Index expert_of(Index result) const {
        if (choices_ == nullptr) return 0;
        const Index expert = row_of<std::int32_t>(*choices_, result / node_->ne[1])[result % node_->ne[1]];
        GGML_ASSERT(expert >= 0 && expert < weights_->ne[2]);
        return expert;
    }

    // A token's experts may share one input.
    Index input_of(Index result) const {
        const Index inputs = node_->src[1]->ne[1];
        return (result / node_->ne[1] * inputs) + (result % node_->ne[1] % inputs);
    }

    // Smaller pieces balance the threads better, but each begins with cache misses.
    Index rows_at_a_time(int threads) const {
        constexpr Index kMinProducts = 1U << 20U;
        constexpr Index kMaxPieces = 8;  // For each thread.
        const Index products = weights_->ne[0] * ggml_nelements(node_);
        const Index pieces = threads * std::clamp<Index>(products / threads / kMinProducts, 1, kMaxPieces);
        return round_up(divide_up(weights_->ne[1], divide_up(pieces, std::ssize(chosen_))), 2 * kMaxLanes);
    }

    const ggml_tensor* node_;
    const Multiplier* multiplier_;
    const ggml_tensor* weights_;
    const ggml_tensor* choices_;
    std::vector<Token> tokens_;
    std::vector<Index> starts_;  // Where each expert's tokens start, once they are sorted.
    std::vector<Index> chosen_;
};

void quantize_rows(const Worker& worker, const ggml_tensor& source, const Multiplier& multiplier, std::byte* inputs) {
    constexpr Index kRowsAtATime = 8;
    const Index rows = ggml_nrows(&source);
    const Index step = std::min(kRowsAtATime, divide_up(rows, worker.count()));
    const Index bytes = source.ne[0] / kBlock * multiplier.block_bytes;
    worker.share(divide_up(rows, step), [&](Index piece) {
        for (Index row = piece * step; row < std::min(rows, (piece + 1) * step); ++row)
            multiplier.quantize(nth_row(source, row), source.ne[0], inputs + (row * bytes));
    });
}

bool fits(const Routines& routines, const ggml_tensor& node) {
    const ggml_tensor& weights = *node.src[0];
    const ggml_tensor& owner = *owner_of(&weights);
    // A buffer that ggml has repacked does not count as a host buffer.
    if (!multiplies(routines, weights) || owner.buffer == nullptr || !ggml_backend_buffer_is_host(owner.buffer)) return false;
    if (!has_rows_of(*node.src[1], GGML_TYPE_F32) || !has_rows_of(node, GGML_TYPE_F32)) return false;
    return node.op == GGML_OP_MUL_MAT ? weights.ne[2] == 1 : has_rows_of(*node.src[2], GGML_TYPE_I32);
}

}  // namespace

bool multiplies(const Routines& routines, const ggml_tensor& weights) {
    return routines.multiplier(weights.type) != nullptr && has_rows_of(weights, weights.type) &&
           weights.ne[0] % kBlock == 0 && weights.ne[1] >= kMaxLanes && weights.ne[3] == 1;
}

bool plan_matmul(Plan& plan, const ggml_tensor& node) {
    if (!fits(plan.routines(), node)) return false;
    const ggml_tensor& source = *node.src[1];
    const Multiplier& multiplier = *plan.routines().multiplier(node.src[0]->type);
    const bool is_quantized = plan.quantized == &source && plan.quantized_by == multiplier.quantize;
    plan.quantized = &source;
    plan.quantized_by = multiplier.quantize;
    plan.activations.reserve(ggml_nelements(&source) / kBlock * multiplier.block_bytes);
    const auto matmul = std::make_shared<Matmul>(node, multiplier);
    plan.add([matmul, is_quantized, &source, &multiplier, &scratch = plan.activations](const Worker& worker) {
        if (worker.is_first()) matmul->sort_tokens(scratch.as<std::byte>());
        if (!is_quantized) quantize_rows(worker, source, multiplier, scratch.as<std::byte>());
    });
    plan.add([matmul](const Worker& worker) { matmul->run(worker); });
    return true;
}

}  // namespace reprise::kernels
