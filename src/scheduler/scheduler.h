#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>

#include "scheduler/ahead.h"
#include "scheduler/batching.h"
#include "scheduler/job.h"
#include "scheduler/sequences.h"
#include "scheduler/settings.h"
#include "scheduler/snapshots.h"
#include "scheduler/verifier.h"

namespace reprise::scheduler {

// Work on the cache that is no request. It is tried at each step until it returns true.
using Errand = std::function<bool(const Workshop&)>;

// Runs requests on one context. It is for one thread, and with pinned costs and no disk its decisions do not depend on
// the clock.
class Scheduler {
public:
    Scheduler(engine::Context& context, const Settings& settings);

    void submit(Request request);
    void expect(Forecast forecast);
    void run_errand(Errand errand) { errands_.push_back(std::move(errand)); }
    bool has_work() const { return !waiting_.empty() || active() > 0 || !errands_.empty(); }
    // Admits what fits, and makes one engine call, or those that verify one round of drafts.
    void step();
    // Does a little of the work that was put off for idle time. Returns whether there was any.
    bool tidy();
    void fail_all(const std::string& reason);
    // Before a stop: returns when all that is worth keeping is on disk.
    void flush();

    cache::Costs costs() const { return meter_.costs(); }
    const cache::Trie& trie() const { return sequences_->trie(); }

private:
    using Jobs = std::list<Job>;

    void drop_cancelled();
    void run_errands();
    void admit();
    Outlook look_up(const Job& job) const;
    bool waits_for_shared_prefix(const Job& job);
    bool start(Jobs::iterator job);
    void load();
    void load_each(Patience patience);
    void begin_running(Jobs& jobs, Jobs::iterator job);
    int active() const { return count(loading_) + count(running_); }
    bool overtake_for(const Job& job);
    int reserved_cells() const;
    void make_room();
    void park(Jobs::iterator job);
    void compute(const std::vector<Share>& shares);
    void run(const std::vector<Share>& shares);
    void generate(const std::vector<Share>& shares);
    void account(const std::vector<Share>& shares, int total);
    bool deliver(Job& job, std::span<const float> logits);
    void release_drafters(const Job& job);
    void tell_end(Job& job);
    void finish(Jobs& jobs, Job& job);
    void publish();

    // These are in recovery.cpp.
    void recover(const std::exception& error);
    void reset_engine();
    bool admit_suspect();
    bool try_restored_state();
    void clear_suspicion();

    engine::Context& context_;
    cache::CostMeter meter_;
    Settings settings_;
    std::unique_ptr<Sequences> sequences_;
    Batcher batcher_;
    WorkAhead ahead_;
    Verifier verifier_;
    Jobs waiting_;
    Jobs loading_;  // They have a sequence, and wait for the disk.
    Jobs running_;
    std::list<Errand> errands_;
    std::map<std::uint64_t, int> call_ends_;  // By request, where the engine call under way is to end.
    Totals totals_;
    std::uint64_t submitted_ = 0;
    int last_call_ = 0;  // In tokens.
};

}  // namespace reprise::scheduler
