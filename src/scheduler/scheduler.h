#pragma once

#include <list>
#include <map>
#include <string>

#include "kv/control_task.h"
#include "kv/kv_manager.h"
#include "scheduler/batching.h"
#include "scheduler/idle_prefill.h"
#include "scheduler/job.h"
#include "scheduler/settings.h"
#include "scheduler/verifier.h"

namespace reprise::scheduler {

// Runs requests on one engine context, with continuous batching. Only the engine thread may use it. With pinned costs
// and no disk, its decisions do not depend on the clock.
class Scheduler {
public:
    Scheduler(engine::Context& context, const Settings& settings);

    void submit(Request request);
    void add_prediction(cache::PredictedPrompt predicted);
    void run_task(kv::ControlTask task) { tasks_.push_back(std::move(task)); }
    bool has_work() const { return !waiting_.empty() || active() > 0 || !tasks_.empty(); }
    // Admits what fits, and makes one engine call, or those that verify one round of drafts.
    void step();
    // Does a little of the work that was put off for idle time. Returns whether there was any.
    bool do_idle_work();
    void fail_all(const std::string& reason);
    // Call this before a stop. It returns when all that is worth keeping is on disk.
    void flush();

    cache::Costs costs() const { return meter_.costs(); }
    const kv::KvManager& kv_manager() const { return kv_; }

private:
    // This many cells stay free for each running reply, so that a newcomer is not swapped out at once.
    static constexpr int kHeadroom = 32;

    enum class Start : std::uint8_t { started, no_room, awaits_disk };

    void drop_cancelled();
    bool awaits_first_token() const;
    void run_tasks();
    void admit();
    kv::CacheLookup look_up(const Job& job) const;
    Start start(Jobs::iterator job);
    void continue_restores();
    void restore_each(kv::Timeout timeout);
    void begin_running(Jobs& jobs, Jobs::iterator job);
    int active() const { return count(restoring_) + count(running_); }
    bool preempt_for(const Job& job);
    int reserved_cells() const;
    void make_room();
    void swap_out(Jobs::iterator job);
    void requeue(Jobs& jobs, Jobs::iterator job);
    void compute(const std::vector<BatchItem>& batch);
    void run_batch(const std::vector<BatchItem>& batch);
    void decode_with_drafts(const std::vector<BatchItem>& batch);
    void account(const std::vector<BatchItem>& batch, int total);
    bool deliver(Job& job, std::span<const float> logits);
    void release_drafters(const Job& job);
    void tell_end(Job& job);
    void finish(Jobs& jobs, Job& job);
    void publish();

    // These are in resizing.cpp.
    bool grow_context();
    bool shrink_context();
    void resize_context(int size);

    // These are in recovery.cpp.
    void recover(const std::exception& error);
    void reset_engine();
    bool admit_suspect();
    bool try_restored_state();
    void clear_suspicion();

    engine::Context& context_;
    cache::CostMeter meter_;
    Settings settings_;
    kv::KvManager kv_;
    Batcher batcher_;
    IdlePrefill idle_prefill_;
    Verifier verifier_;
    Jobs waiting_;
    Jobs restoring_;  // These have a lease, and wait for the disk.
    Jobs running_;
    std::list<kv::ControlTask> tasks_;
    std::map<std::uint64_t, int> call_ends_;  // Each request's part of the call under way ends here.
    Stats stats_;
    std::uint64_t submitted_ = 0;
    std::uint64_t needed_size_at_ = 0;  // The context's size was last needed after this many requests.
    int smaller_size_ = 0;              // This one would have done since then.
    int task_cells_ = 0;                // A control task has asked for this many cells since the last step.
    int last_call_ = 0;                 // Its size in tokens.
};

}  // namespace reprise::scheduler
