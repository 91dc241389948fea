#include "scheduler/batching.h"

#include <algorithm>

#include "kv/chunk_size.h"

namespace reprise::scheduler {
namespace {

// After each chunk of a long prefill, replies get this share of its time. Otherwise they crawl at a token per chunk.
constexpr double kReplyShare = 0.5;

}  // namespace

std::vector<BatchItem> Batcher::next(Jobs& running, const cache::Costs& costs) {
    std::vector<BatchItem> batch;
    std::vector<Job*> prefilling;
    for (Job& job : running) {
        if (job.is_prefilling()) {
            prefilling.push_back(&job);
        } else {
            batch.push_back({.job = &job, .tokens = 1, .checkpoints = {}});
        }
    }
    std::ranges::stable_sort(prefilling, {}, [&](const Job* job) { return job->rank(costs); });

    const int decoding = count(batch);
    int room = kv::max_chunk_size(context_, costs, decoding);
    if (decoding == 0 || prefilling.empty()) owed_to_replies_ = 0;
    if (owed_to_replies_ > 0 && prefilling.front()->pending() > room) {
        owed_to_replies_ -= costs.call(decoding);
        return batch;
    }

    for (Job* job : prefilling) {
        // Others join the first only if they finish in this call, and keep it short.
        if (job != prefilling.front() && job->pending() > room) break;
        cache::Chunk chunk = job->lease->next_chunk(job->tokens(), job->hints, room);
        if (job->lease->awaits_disk(chunk)) break;
        const int tokens = chunk.end - job->position;
        batch.push_back({.job = job, .tokens = tokens, .checkpoints = std::move(chunk.checkpoints)});
        if (job->pending() > room) owed_to_replies_ = kReplyShare * costs.call(tokens);
        room = std::min(room, kv::max_chunk_size(context_, costs, std::max(1, decoding))) - tokens;
    }
    return batch;
}

}  // namespace reprise::scheduler
