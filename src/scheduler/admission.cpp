#include "scheduler/admission.h"

#include <algorithm>

namespace reprise::scheduler {
namespace {

// A running prefill makes way for one that is this many times shorter.
constexpr double kPreemptionRatio = 4;

}  // namespace

bool waits_for_shared_prefix(const Job& job, const Jobs& restoring, Jobs& running, const cache::Placement& placement) {
    if (!job.is_cached()) return false;
    const Path reusable = job.path().reusable();
    bool waits = std::ranges::any_of(restoring, [&](const Job& other) {
        return placement.worth_waiting(reusable.shared_with(other.path()) - other.position);
    });
    for (Job& other : running) {
        const int common = other.is_prefilling() && other.is_cached() ? reusable.shared_with(other.path()) : 0;
        if (common <= other.position || !placement.worth_waiting(common - job.position)) continue;
        cache::add_hint(other.hints, {.position = common, .reuse_probability = cache::kCertain, .lasting = true});
        other.awaited = other.awaited > other.position ? std::min(other.awaited, common) : common;
        waits = true;
    }
    return waits;
}

bool blocks_the_queue(const Job& job, const Jobs& running) {
    return std::ranges::none_of(running, [&](const Job& other) { return other.report.id < job.report.id; });
}

Jobs::iterator find_preemptable(const Job& job, Jobs& running, const StateShape& shape, const cache::Costs& costs,
                                int micro_batch) {
    const auto work = [&](const Job& other) { return other.is_prefilling() ? other.work(costs) : 0; };
    const auto longest = std::ranges::max_element(running, {}, work);
    if (longest == running.end() || longest->pending() <= micro_batch) return running.end();
    const int length = longest->position;
    const double swapping = 2 * costs.copy(shape.block.of(length) + shape.at_length(length).whole_checkpoint_bytes());
    // Without this, a stream of short requests would have it swapped in and out, and never prefilled.
    const bool has_advanced =
        longest->swapped_out_at == 0 || (length - longest->swapped_out_at) * costs.token > swapping;
    const bool is_far_longer = work(*longest) > kPreemptionRatio * (costs.call(job.pending()) + swapping);
    return has_advanced && is_far_longer ? longest : running.end();
}

}  // namespace reprise::scheduler
