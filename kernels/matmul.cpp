// Turns a matmul node into work: quantize the activations, sort the tokens by expert, and split the weight rows among
// the threads.
#include <ggml-backend.h>

#include <list>
#include <numeric>

#include "chain.h"
#include "operations.h"
#include "tensors.h"

namespace reprise::kernels {
namespace {

Index input_bytes(const ggml_tensor& weights, const Multiplier& multiplier) {
    return weights.ne[0] / kBlock * multiplier.block_bytes;
}

// A dense matmul is treated as a mixture of experts with a single expert, which all tokens chose.
class Matmul {
public:
    Matmul(const ggml_tensor& node, const Multiplier& multiplier)
        : node_(&node),
          multiplier_(&multiplier),
          weights_(node.src[0]),
          choices_(node.op == GGML_OP_MUL_MAT_ID ? node.src[2] : nullptr),
          tokens_(ggml_nrows(&node)),
          starts_(weights_->ne[2] + 2) {
        chosen_.reserve(weights_->ne[2]);
        // A piece is worth claiming, and a whole number of panels. A matrix of few rows is still shared.
        constexpr Index kMinProducts = 1U << 16U;
        constexpr Index kManyTokens = 64;
        constexpr Index kManyRows = 1024;
        const bool is_large = std::ssize(tokens_) / weights_->ne[2] >= kManyTokens && weights_->ne[1] >= kManyRows;
        piece_rows_ = round_up(divide_up(kMinProducts, weights_->ne[0]), (is_large ? 4 : 2) * kMaxLanes);
        expert_pieces_ = divide_up(weights_->ne[1], piece_rows_);
    }

    const ggml_tensor& node() const { return *node_; }

    void sort_tokens(const std::byte* quantized) {
        const Index count = std::ssize(tokens_);
        for (Index i = 0; i < count; ++i) ++starts_[expert_of(i) + 2];
        std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
        for (Index i = 0; i < count; ++i)
            tokens_[starts_[expert_of(i) + 1]++] = {inputs_of(i, quantized), nth_row(*node_, i)};
        for (Index expert = 0; expert < weights_->ne[2]; ++expert) {
            if (starts_[expert + 1] > starts_[expert]) chosen_.push_back(expert);
        }
    }

    // These two need sorted tokens.
    Index pieces(int threads) const { return expert_pieces_ * std::ssize(chosen_) * token_parts(threads); }
    void run(Index piece, int threads) const {
        const Index parts = token_parts(threads);
        const Index part = piece / expert_pieces_ % parts;
        const Index expert = chosen_[piece / expert_pieces_ / parts];
        const Index first = piece % expert_pieces_ * piece_rows_;
        const auto border = [&](Index number) {
            return tokens_.begin() + starts_[expert] + ((starts_[expert + 1] - starts_[expert]) * number / parts);
        };
        multiplier_->multiply({.matrix = row_of<std::byte>(*weights_, 0, expert),
                               .row_bytes = static_cast<Index>(weights_->nb[1]),
                               .width = weights_->ne[0],
                               .total = weights_->ne[1],
                               .first = first,
                               .end = std::min(weights_->ne[1], first + piece_rows_)},
                              {border(part), border(part + 1)});
    }

private:
    Index expert_of(Index result) const {
        if (choices_ == nullptr) return 0;
        const Index expert = row_of<std::int32_t>(*choices_, result / node_->ne[1])[result % node_->ne[1]];
        GGML_ASSERT(expert >= 0 && expert < weights_->ne[2]);
        return expert;
    }

    // A token's experts may share one input.
    const std::byte* inputs_of(Index result, const std::byte* quantized) const {
        const ggml_tensor& source = *node_->src[1];
        const Index row = (result / node_->ne[1] * source.ne[1]) + (result % node_->ne[1] % source.ne[1]);
        if (multiplier_->quantize == nullptr) return reinterpret_cast<const std::byte*>(nth_row(source, row));
        return quantized + (row * input_bytes(*weights_, *multiplier_));
    }

    // A dense matrix with too few rows for all threads splits its tokens as well. Each part still has many.
    Index token_parts(int threads) const {
        constexpr Index kMinTokens = 48;
        if (choices_ != nullptr) return 1;
        return std::max<Index>(1, std::min(Index{4} * threads / expert_pieces_, std::ssize(tokens_) / kMinTokens));
    }

    const ggml_tensor* node_;
    const Multiplier* multiplier_;
    const ggml_tensor* weights_;
    const ggml_tensor* choices_;
    Index piece_rows_;
    Index expert_pieces_;
    std::vector<Token> tokens_;
    std::vector<Index> starts_;  // Where each expert's tokens start, once they are sorted.
    std::vector<Index> chosen_;
};

bool fits(const Routines& routines, const ggml_tensor& node) {
    const ggml_tensor& owner = *owner_of(node.src[0]);
    // A buffer that ggml has repacked does not count as a host buffer.
    if (!multiplies(routines, node) || owner.buffer == nullptr || !ggml_backend_buffer_is_host(owner.buffer))
        return false;
    // Other floats are a KV cache or an image's patches. Their shapes vary, and must not decide who computes.
    const bool are_weights = ggml_backend_buffer_get_usage(owner.buffer) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
    if (!are_weights && !ggml_is_quantized(owner.type)) return false;
    if (!has_rows_of(*node.src[1], GGML_TYPE_F32) || !has_rows_of(node, GGML_TYPE_F32)) return false;
    return node.op == GGML_OP_MUL_MAT || has_rows_of(*node.src[2], GGML_TYPE_I32);
}

void plan_quantizing(Plan& plan, const ggml_tensor& node, const Multiplier& multiplier) {
    const ggml_tensor& source = *node.src[1];
    if (multiplier.quantize == nullptr) return;
    if (plan.quantized == &source && plan.quantized_by == multiplier.quantize) return;
    plan.quantized = &source;
    plan.quantized_by = multiplier.quantize;
    const auto link = [&source, quantize = multiplier.quantize, inputs = plan.activations.as<std::byte>(),
                       bytes = input_bytes(*node.src[0], multiplier)](Index first, Index end) {
        for (Index row = first; row < end; ++row) quantize(nth_row(source, row), source.ne[0], inputs + (row * bytes));
    };
    Chain::extend(plan, source, nullptr, {&source}, link);
}

}  // namespace

// One step's matmuls, which have the same activations and choices of experts.
class Matmuls {
public:
    // Matmuls of experts need a chain as the step before this one.
    explicit Matmuls(Chain* before) : before_(before) {}

    bool can_take(const ggml_tensor& node) const {
        const auto is_in_the_way = [&](const Matmul& earlier) {
            const ggml_tensor& other = earlier.node();
            return other.src[1] != node.src[1] || other.src[2] != node.src[2] || overlap(other, node) ||
                   overlap(other, *node.src[0]) || overlap(*other.src[0], node);
        };
        return std::ranges::none_of(matmuls_, is_in_the_way);
    }

    void take(const ggml_tensor& node, const Multiplier& multiplier, const std::byte* inputs) {
        Matmul& matmul = matmuls_.emplace_back(node, multiplier);
        if (node.op == GGML_OP_MUL_MAT) {
            matmul.sort_tokens(inputs);
        } else {  // The choices of experts are known only once the nodes before have run.
            before_->add_aside([&matmul, inputs] { matmul.sort_tokens(inputs); });
        }
    }

    void run(const Worker& worker) const {
        const int threads = worker.count();
        Index pieces = 0;
        for (const Matmul& matmul : matmuls_) pieces += matmul.pieces(threads);
        worker.share_in_runs(pieces, [&](Index piece) {
            auto matmul = matmuls_.begin();
            for (; piece >= matmul->pieces(threads); ++matmul) piece -= matmul->pieces(threads);
            matmul->run(piece, threads);
        });
    }

private:
    Chain* before_;
    std::list<Matmul> matmuls_;
};

bool multiplies(const Routines& routines, const ggml_tensor& node) {
    const ggml_tensor& weights = *node.src[0];
    if (node.op == GGML_OP_MUL_MAT && weights.ne[2] != 1) return false;
    // In shorter rows of 32-bit floats, ggml's order of sums has the smaller error.
    constexpr Index kMinFloatWidth = 1024;
    return routines.multiplier(weights.type) != nullptr && has_rows_of(weights, weights.type) &&
           weights.ne[0] % kBlock == 0 && weights.ne[1] >= kMaxLanes && weights.ne[3] == 1 &&
           (weights.type != GGML_TYPE_F32 || weights.ne[0] >= kMinFloatWidth);
}

void reserve_for_matmul(Plan& plan, const ggml_tensor& node) {
    if ((node.op != GGML_OP_MUL_MAT && node.op != GGML_OP_MUL_MAT_ID) || !fits(plan.routines(), node)) return;
    const Multiplier& multiplier = *plan.routines().multiplier(node.src[0]->type);
    plan.activations.reserve(ggml_nrows(node.src[1]) * input_bytes(*node.src[0], multiplier));
}

bool plan_matmul(Plan& plan, const ggml_tensor& node) {
    if (!fits(plan.routines(), node) || plan.is_faster_in_ggml(node)) return false;
    const Multiplier& multiplier = *plan.routines().multiplier(node.src[0]->type);
    plan_quantizing(plan, node, multiplier);
    if (plan.open_matmuls == nullptr || !plan.open_matmuls->can_take(node)) {
        const auto matmuls = std::make_shared<Matmuls>(node.op == GGML_OP_MUL_MAT_ID ? &Chain::last(plan) : nullptr);
        plan.add([matmuls](const Worker& worker) { matmuls->run(worker); });
        plan.open_matmuls = matmuls.get();
    }
    plan.open_matmuls->take(node, multiplier, plan.activations.as<std::byte>());
    return true;
}

}  // namespace reprise::kernels
