#include "scheduler/batching.h"

#include <algorithm>

namespace reprise::scheduler {
namespace {

// A call cannot be interrupted: this is how long it may hold up replies, new requests and cancellations.
constexpr double kCallSeconds = 0.25;
// Where calls are dear, a chunk takes this many times a call's fixed cost, so that the prompt still advances.
constexpr double kLeastWorkPerSplit = 2;
// After each chunk of a long prompt, replies get this share of its time. Otherwise they crawl at a token per chunk.
constexpr double kReplyShare = 0.5;

}  // namespace

int Batcher::chunk_size(const cache::Costs& costs, int generating) const {
    const int micro_batch = context_.micro_batch_size();
    // Window rows are only sure to outlive one micro-batch, and checkpoints are taken from them.
    const int largest = context_.shape().window > 0 ? micro_batch : context_.batch_size();
    const double seconds = generating > 0 ? std::max(kCallSeconds, kLeastWorkPerSplit * costs.split) : kCallSeconds;
    const int tokens = static_cast<int>(std::min<double>(largest, seconds / std::max(costs.token, 1e-9)));
    if (generating > 0) return std::clamp(tokens, 1, micro_batch - generating);
    return std::max(1, tokens / micro_batch) * micro_batch;
}

std::vector<Share> Batcher::next(std::list<Job>& running, const Sequences& sequences, const cache::Costs& costs) {
    std::vector<Share> shares;
    std::vector<Job*> readers;
    for (Job& job : running) {
        if (job.is_reading()) {
            readers.push_back(&job);
        } else {
            shares.push_back({.job = &job, .tokens = 1, .checkpoints = {}});
        }
    }
    std::ranges::stable_sort(readers, {}, [&](const Job* job) { return job->rank(costs); });

    const int generating = count(shares);
    int room = chunk_size(costs, generating);
    if (generating == 0 || readers.empty()) owed_to_replies_ = 0;
    if (owed_to_replies_ > 0 && readers.front()->pending() > room) {
        owed_to_replies_ -= costs.call(generating);
        return shares;
    }

    for (Job* job : readers) {
        // Others join the first only if they finish in this call, and keep it short.
        if (job != readers.front() && job->pending() > room) break;
        cache::Call call = sequences.next_call(job->sequence, job->tokens(), job->marks, room);
        const int tokens = call.end - job->position;
        shares.push_back({.job = job, .tokens = tokens, .checkpoints = std::move(call.checkpoints)});
        if (job->pending() > room) owed_to_replies_ = kReplyShare * costs.call(tokens);
        room = std::min(room, chunk_size(costs, std::max(1, generating))) - tokens;
    }
    return shares;
}

}  // namespace reprise::scheduler
