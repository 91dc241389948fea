// The short convolution over time in recurrent layers, and the concatenation before it.
#include <algorithm>

#include "operations.h"
#include "tensors.h"

namespace reprise::kernels {
namespace {

constexpr Index kChannelsAtATime = 64;  // Whole cache lines of each token's row.

void plan_by_channel(Plan& plan, const ggml_tensor& node, Index channels, ChannelRoutine kernel) {
    plan.add([&node, channels, kernel](const Worker& worker) {
        const Index step = round_up(divide_up(channels, Index{2} * worker.count()), kChannelsAtATime);
        const Index pieces = divide_up(channels, step);
        worker.share(pieces * node.ne[2], [&](Index piece) {
            const Index end = std::min(channels, ((piece % pieces) + 1) * step);
            for (Index first = piece % pieces * step; first < end; first += kChannelsAtATime)
                kernel(node, piece / pieces, first, std::min(end, first + kChannelsAtATime));
        });
    });
}

}  // namespace

bool plan_concatenation(Plan& plan, const ggml_tensor& node) {
    const ggml_tensor& past = *node.src[0];
    const ggml_tensor& fresh = *node.src[1];
    const bool is_transposed = fresh.type == GGML_TYPE_F32 && fresh.nb[1] == sizeof(float);
    const bool joins_rows = node.op_params[0] == 0 && past.ne[0] == kTaps - 1 && has_rows_of(past, GGML_TYPE_F32);
    if (!is_transposed || !joins_rows || !ggml_is_contiguous(&node) || node.ne[1] % kMaxLanes != 0 || node.ne[3] != 1)
        return false;
    plan_by_channel(plan, node, node.ne[1], plan.routines().concatenate);
    return true;
}

bool plan_convolution(Plan& plan, const ggml_tensor& node) {
    const ggml_tensor& taps = *node.src[1];
    if (taps.ne[0] != kTaps || taps.type != GGML_TYPE_F32 || !ggml_is_contiguous(&taps)) return false;
    if (!has_rows_of(*node.src[0], GGML_TYPE_F32) || node.ne[0] % kMaxLanes != 0) return false;
    plan_by_channel(plan, node, node.ne[0], plan.routines().convolve);
    return true;
}

}  // namespace reprise::kernels
