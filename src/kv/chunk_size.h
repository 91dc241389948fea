#pragma once

#include <algorithm>

#include "cache/costs.h"
#include "engine/context.h"

namespace reprise::kv {

// Returns the most prompt tokens for one engine call that holds up `decoding` replies.
inline int max_chunk_size(const engine::Context& context, const cache::Costs& costs, int decoding) {
    // A call cannot be interrupted, so this is how long it may hold up replies, new requests and cancellations.
    constexpr double kCallSeconds = 0.25;
    // Where calls are expensive, a chunk takes this many times a call's fixed cost, so that the prefill still advances.
    constexpr double kMinWorkPerSplit = 2;
    const int micro_batch = context.micro_batch_size();
    // Checkpoints are taken from window KV, which is only sure to outlive one micro-batch.
    const int largest = context.shape().window > 0 ? micro_batch : context.batch_size();
    const double seconds = decoding > 0 ? std::max(kCallSeconds, kMinWorkPerSplit * costs.split) : kCallSeconds;
    const int tokens = static_cast<int>(std::min<double>(largest, seconds / std::max(costs.token, 1e-9)));
    if (decoding > 0) return std::clamp(tokens, 1, micro_batch - decoding);
    return std::max(1, tokens / micro_batch) * micro_batch;
}

}  // namespace reprise::kv
