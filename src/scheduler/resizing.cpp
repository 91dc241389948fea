// The operations of Scheduler that give a context with stages the size that its requests need.
//
// All state leaves the engine for that, and comes back as after any preemption.
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "base/units.h"
#include "scheduler/scheduler.h"

namespace reprise::scheduler {
namespace {

// A new request gets this part of the context for its reply, so that it seldom has to be preempted for more.
constexpr int kReplyRoomDivisor = 16;
// The context shrinks when a smaller one would have done for this many requests in a row.
constexpr int kRequestsToShrink = 8;

}  // namespace

// Returns whether the step can go on. Otherwise it has waited for the disk.
bool Scheduler::grow_context() {
    // A context that has failed to grow has a lower limit than its requests were promised.
    for (auto next = waiting_.begin(); next != waiting_.end();) {
        Job& job = *next++;
        if (count(job.tokens()) < context_.limit()) continue;
        job.report.error = "the context cannot grow to this length, since another program has taken its memory";
        finish(waiting_, job);
    }
    const int reply_room = std::max(kHeadroom, context_.size() / kReplyRoomDivisor);
    // Where state would be lost on the way, the context has its full size from the first request on.
    int needed = kv_.can_keep_across(context_.limit() / 2) ? std::exchange(task_cells_, 0) : context_.limit();
    for (const Jobs* jobs : {&waiting_, &restoring_, &running_}) {
        for (const Job& job : *jobs)
            needed = std::min(context_.limit(), needed + count(job.tokens()) + (job.has_run ? kHeadroom : reply_room));
    }
    const int size = context_.size_for(needed);
    if (size >= context_.size()) {
        needed_size_at_ = submitted_;
        smaller_size_ = 0;
    } else {
        smaller_size_ = std::max(smaller_size_, size);
    }
    if (size <= context_.size()) return true;
    if (kv_.awaits_disk_to_resize()) return !kv_.await_write();
    idle_prefill_.clear();
    tasks_.clear();
    while (!restoring_.empty()) requeue(restoring_, restoring_.begin());
    while (!running_.empty()) swap_out(running_.begin());
    resize_context(size);
    return true;
}

// Returns whether it did.
bool Scheduler::shrink_context() {
    if (smaller_size_ == 0 || submitted_ - needed_size_at_ < kRequestsToShrink) return false;
    if (!kv_.can_swap_out_idle(std::nullopt)) return false;
    idle_prefill_.clear();
    resize_context(std::exchange(smaller_size_, 0));
    needed_size_at_ = submitted_;
    return true;
}

void Scheduler::resize_context(int size) {
    const Stopwatch watch;
    kv_.resize(size);
    spdlog::info("the context now has room for {} of its {} tokens, after {}", context_.size(), context_.limit(),
                 describe_duration(watch.seconds()));
}

}  // namespace reprise::scheduler
