// The operations of Scheduler that go on after a failure, and find the request that caused it.
//
// A failed call empties the engine, and costs no saved state or queued request. Requests in progress wait again, and
// resume from the cache. Those that may have caused it are suspects: each runs alone until it has passed the place of
// the failure, and ends with the error only if it fails there too.
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "scheduler/scheduler.h"

namespace reprise::scheduler {

void Scheduler::recover(const std::exception& error) {
    spdlog::error("the engine's state is wiped after a failure: {}", error.what());
    const bool is_non_finite = dynamic_cast<const engine::NonFiniteLogits*>(&error) != nullptr;
    const std::map<std::uint64_t, int> call_ends = std::exchange(call_ends_, {});
    // A failure outside any call is one of our own. Someone must fail for it, or it would repeat for ever.
    if (call_ends.empty() && active() == 0 && !waiting_.empty()) waiting_.front().report.error = error.what();

    for (Jobs* jobs : {&restoring_, &running_}) {
        for (Job& job : *jobs) {
            const auto end = call_ends.find(job.report.id);
            const bool was_in_call = end != call_ends.end();
            // NaN spreads from any sequence's cells, also from those of a request that has ended or only loaded them.
            const bool is_to_blame = was_in_call && call_ends.size() == 1 && (job.is_suspect() || !is_non_finite);
            if (is_to_blame || call_ends.empty()) {
                job.report.error = error.what();
            } else if (was_in_call || is_non_finite) {
                job.suspected_until = was_in_call ? end->second : job.position + 1;
                job.has_unproven_state = is_non_finite;
                job.may_draft = false;  // The fault may lie in a drafted token.
            }
        }
    }
    reset_engine();
}

void Scheduler::reset_engine() {
    idle_prefill_.clear();
    tasks_.clear();
    for (Jobs* jobs : {&restoring_, &running_}) {
        for (Job& job : *jobs) job.swapped_out_at = job.position;
        while (!jobs->empty()) requeue(*jobs, jobs->begin());
    }
    kv_.reset_after_failure();
    for (speculation::Drafter* drafter : settings_.drafters) drafter->start();
    for (auto next = waiting_.begin(); next != waiting_.end();) {
        Job& job = *next++;
        if (job.report.error || job.has_ended) finish(waiting_, job);
    }
}

// Returns whether the engine is reserved for suspects. Prompts go first, as they are the likelier cause.
bool Scheduler::admit_suspect() {
    const auto suspect = std::ranges::max_element(
        waiting_, {}, [](const Job& job) { return std::pair(job.is_suspect(), job.report.generated == 0); });
    if (suspect->is_suspect() && active() == 0) start(suspect);
    const auto has_suspect = [](const Jobs* jobs) { return std::ranges::any_of(*jobs, &Job::is_suspect); };
    return std::ranges::any_of(std::array{&waiting_, &restoring_, &running_}, has_suspect);
}

// Tells a restored state that holds NaN from a new token that causes it, by feeding the state a token that is already
// in it. The job then waits again. Returns whether there was such a state to try.
bool Scheduler::try_restored_state() {
    Job& job = running_.front();
    if (!job.has_unproven_state) return false;
    const Path restored = job.path().first(job.position);
    const auto known = std::ranges::find_if_not(restored.tokens, is_image_token);
    job.has_unproven_state = false;
    if (known == restored.tokens.end()) return false;

    call_ends_[job.report.id] = job.position + 1;
    try {
        context_.decode(std::array{engine::Feed{.sequence = job.sequence(), .tokens = {known, 1}}});
        kv::KvManager::discard(std::move(job.lease));
        requeue(running_, running_.begin());
    } catch (const engine::NonFiniteLogits&) {
        spdlog::warn("the saved state at token {} is not finite, and is dropped", job.position);
        job.has_unproven_state = true;
        job.has_run = job.report.generated > 0;  // Its prompt's counts and checkpoints are to be planned again.
        job.report.cause = Waste::restore_failed;
        reset_engine();
        kv_.erase_from_last_block(restored);
    }
    call_ends_.clear();
    return true;
}

// A suspect that has passed the place of the failure makes way for the next one.
void Scheduler::clear_suspicion() {
    if (running_.empty()) return;
    Job& job = running_.front();
    if (!job.is_suspect() || job.position < job.suspected_until) return;
    job.suspected_until = 0;
    if (std::ranges::any_of(waiting_, &Job::is_suspect)) swap_out(running_.begin());
}

}  // namespace reprise::scheduler
