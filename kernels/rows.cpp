// Plans the nodes that compute each row by itself.
#include <ggml-impl.h>

#include <optional>

#include "chain.h"
#include "operations.h"
#include "tensors.h"

namespace reprise::kernels {
namespace {

struct RowNode {
    RowOperation operation;
    const ggml_tensor* first;
    const ggml_tensor* second = nullptr;
};

std::optional<RowNode> as_unary(const ggml_tensor& node) {
    switch (ggml_get_unary_op(&node)) {
        case GGML_UNARY_OP_SILU: return RowNode{RowOperation::silu, node.src[0]};
        case GGML_UNARY_OP_SIGMOID: return RowNode{RowOperation::sigmoid, node.src[0]};
        case GGML_UNARY_OP_SOFTPLUS: return RowNode{RowOperation::softplus, node.src[0]};
        default: return std::nullopt;
    }
}

std::optional<RowNode> as_row_node(const ggml_tensor& node) {
    const auto only_if = [](bool fits, RowNode row_node) { return fits ? std::optional(row_node) : std::nullopt; };
    const ggml_tensor* first = node.src[0];
    const ggml_tensor* second = node.src[1];
    switch (node.op) {
        case GGML_OP_ADD: return only_if(second->ne[0] == node.ne[0], {RowOperation::add, first, second});
        case GGML_OP_MUL:
            if (second->ne[0] == node.ne[0]) return RowNode{RowOperation::multiply, first, second};
            return only_if(second->ne[0] == 1, {RowOperation::multiply_by_one, first, second});
        case GGML_OP_SCALE: return only_if(ggml_get_op_params_f32(&node, 1) == 0, {RowOperation::scale, first});
        case GGML_OP_RMS_NORM: return RowNode{RowOperation::rms_norm, first};
        case GGML_OP_UNARY: return as_unary(node);
        case GGML_OP_GLU:
            return only_if(ggml_get_glu_op(&node) == GGML_GLU_OP_SWIGLU && second != nullptr,
                           {RowOperation::swiglu, first, second});
        case GGML_OP_MUL_MAT:
            return only_if(ggml_get_op_params_i32(&node, 1) == GGML_HINT_SRC0_IS_HADAMARD && node.ne[0] >= kMaxLanes,
                           {RowOperation::rotate, second});
        default: return std::nullopt;
    }
}

// Each dimension is the node's, or is broadcast.
bool is_operand(const ggml_tensor* tensor, const ggml_tensor& node) {
    if (tensor == nullptr) return true;
    for (int i = 1; i < GGML_MAX_DIMS; ++i) {
        if (tensor->ne[i] != 1 && tensor->ne[i] != node.ne[i]) return false;
    }
    return has_rows_of(*tensor, GGML_TYPE_F32);
}

}  // namespace

bool plan_rows(Plan& plan, const ggml_tensor& node) {
    const std::optional<RowNode> found = as_row_node(node);
    if (!found || !is_operand(&node, node) || !is_operand(found->first, node) || !is_operand(found->second, node))
        return false;
    const auto link = [&node, operands = *found, compute = plan.routines().compute_row](Index first, Index end) {
        Index row = first % node.ne[1];
        Index matrix = first / node.ne[1] % node.ne[2];
        Index stack = first / node.ne[1] / node.ne[2];
        const auto at = [&](const ggml_tensor* tensor) {
            const auto own = [&](int dimension, Index index) { return tensor->ne[dimension] == 1 ? 0 : index; };
            return tensor == nullptr ? nullptr : row_of(*tensor, own(1, row), own(2, matrix), own(3, stack));
        };
        for (Index i = first; i < end; ++i) {
            compute(operands.operation, {.to = at(&node),
                                         .first = at(operands.first),
                                         .second = at(operands.second),
                                         .size = node.ne[0],
                                         .parameter = ggml_get_op_params_f32(&node, 0)});
            if (++row < node.ne[1]) continue;
            row = 0;
            matrix = (matrix + 1) % node.ne[2];
            if (matrix == 0) ++stack;
        }
    };
    Chain::extend(plan, node, &node, {found->first, found->second}, link);
    return true;
}

}  // namespace reprise::kernels
