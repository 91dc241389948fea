#pragma once

#include <future>
#include <thread>
#include <vector>

#include "base/mutex.h"
#include "cache/tree_snapshot.h"
#include "scheduler/scheduler.h"

namespace reprise::scheduler {

// The one thread that drives a scheduler, and so the engine. Any thread may call these.
class EngineThread {
public:
    // Returns once the engine is warmed up. The context then belongs to the engine thread.
    EngineThread(engine::Context& context, const Settings& settings);
    EngineThread(const EngineThread&) = delete;
    EngineThread& operator=(const EngineThread&) = delete;
    ~EngineThread() { stop(); }

    // The requests arrive together, so that they can share their prefixes.
    void submit(std::vector<Request> requests);
    void add_prediction(cache::PredictedPrompt predicted);
    // Throws after a stop, which also drops the tasks that are not done.
    void run_task(kv::ControlTask task);
    // Waits for the engine call under way, and changes nothing. The snapshot is empty after a stop.
    cache::TreeSnapshot snapshot(const Scope& scope);
    // The same for the positions where prompts would resume. If a request is about to follow, idle work pauses for it.
    std::vector<int> resume_points(const std::vector<Path>& prompts, bool announces_request);
    // Ends every request, and any later one, with an error, and writes out the cache. The destructor waits for that.
    void stop();
    // Stops, and waits.
    void join();

    const cache::Costs& first_costs() const { return first_costs_; }

private:
    using Query = std::packaged_task<void(const kv::KvManager&)>;

    // Has the engine thread run a query between two calls, and waits. After a stop it does nothing.
    void ask(Query query, bool announces_request);
    void serve(Scheduler& scheduler);
    void answer_queries(const Scheduler& scheduler) REQUIRES(mutex_);
    void take_predictions(Scheduler& scheduler) REQUIRES(mutex_);
    bool is_called(const Scheduler& scheduler) REQUIRES(mutex_);
    void idle(Scheduler& scheduler) REQUIRES(mutex_);

    cache::Costs first_costs_;
    Mutex mutex_;
    Condition wake_;
    std::vector<Request> inbox_ GUARDED_BY(mutex_);
    std::vector<cache::PredictedPrompt> predictions_ GUARDED_BY(mutex_);
    std::vector<kv::ControlTask> tasks_ GUARDED_BY(mutex_);
    std::vector<Query> queries_ GUARDED_BY(mutex_);
    bool expects_request_ GUARDED_BY(mutex_) = false;
    bool stopping_ GUARDED_BY(mutex_) = false;
    std::jthread thread_;
};

}  // namespace reprise::scheduler
