// Splits a gated delta net among the threads.
#include <algorithm>

#include "operations.h"
#include "states.h"
#include "tensors.h"

namespace reprise::kernels {
namespace {

Slab slab_of(const ggml_tensor& node, const States& states, Index sequence, Index head, Index first_row) {
    const ggml_tensor& values = *node.src[2];
    const auto [size, heads, tokens, sequences] = values.ne;
    const auto input = [&](int source, Index first) -> Series<const float> {
        const ggml_tensor& tensor = *node.src[source];
        return {row_of(tensor, head % tensor.ne[1], 0, sequence / (values.ne[3] / tensor.ne[3])) + first,
                static_cast<Index>(tensor.nb[2] / sizeof(float))};
    };
    const Index offset = ((head * size) + first_row) * size;
    return {.queries = input(0, 0),
            .keys = input(1, 0),
            .values = input(2, first_row),
            .log_decays = input(3, 0),
            .rates = input(4, 0),
            .outputs = {row_of(node, 0) + (((sequence * tokens * heads) + head) * size) + first_row, heads * size},
            .tokens = tokens,
            .rows = std::min(kSlabRows, size - first_row),
            .size = size,
            .before = states.before[sequence] + offset,
            .after = states.after[sequence],
            .offset = offset};
}

}  // namespace

bool plan_delta_net(Plan& plan, const NodeRef& ref) {
    const ggml_tensor& node = ref.node();
    const ggml_tensor& values = *node.src[2];
    const Index size = values.ne[0];
    const bool decays_by_head = node.src[3]->ne[0] == 1;
    const auto is_plain = [](const ggml_tensor* source) { return has_rows_of(*source, GGML_TYPE_F32); };
    if (!decays_by_head || size % kMaxLanes != 0 || node.src[1]->ne[0] != size) return false;
    if (!std::ranges::all_of(std::span(node.src, 6), is_plain) || plan.is_faster_in_ggml(node)) return false;

    plan.add([&node, &values, size, advance = plan.routines().advance,
              states = locate_states(plan, ref)](const Worker& worker) {
        const Index slabs = divide_up(size, kSlabRows);
        const Index heads = values.ne[1];
        // With enough heads, each thread takes whole heads, so that their keys and queries stay in its cache.
        const Index parts = heads * values.ne[3] >= Index{4} * worker.count() ? 1 : slabs;
        worker.share_in_runs(values.ne[3] * heads * parts, [&](Index piece) {
            for (Index slab = piece % parts; slab < slabs; slab += parts)
                advance(slab_of(node, states, piece / parts / heads, piece / parts % heads, slab * kSlabRows));
        });
    });
    return true;
}

}  // namespace reprise::kernels
