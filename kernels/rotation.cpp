#include <ggml-impl.h>

#include <algorithm>

#include "operations.h"
#include "tensors.h"

namespace reprise::kernels {

bool plan_rotation(Plan& plan, const ggml_tensor& node) {
    if (ggml_get_op_params_i32(&node, 1) != GGML_HINT_SRC0_IS_HADAMARD) return false;
    if (!has_rows_of(*node.src[1], GGML_TYPE_F32) || node.ne[0] < kMaxLanes) return false;
    plan.add([&node, rotate = plan.routines().rotate](const Worker& worker) {
        worker.split(ggml_nrows(&node), [&](Index row) { rotate(nth_row(*node.src[1], row), nth_row(node, row), node.ne[0]); });
    });
    return true;
}

}  // namespace reprise::kernels
