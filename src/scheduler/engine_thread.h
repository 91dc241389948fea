#pragma once

#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "cache/tree_snapshot.h"
#include "scheduler/scheduler.h"

namespace reprise::scheduler {

// The one thread that drives a scheduler, and so the engine. Any thread may call these.
class EngineThread {
public:
    // Returns once the engine is warmed up. The context then belongs to the worker's thread.
    EngineThread(engine::Context& context, const Settings& settings);
    EngineThread(const EngineThread&) = delete;
    EngineThread& operator=(const EngineThread&) = delete;
    ~EngineThread() { stop(); }

    // The requests arrive together, so that they can share their prefixes.
    void submit(std::vector<Request> requests);
    void expect(cache::PredictedPrompt predicted);
    // A stop drops errands that are not done.
    void run_task(ControlTask task);
    // Waits for the engine call under way, and changes nothing. Empty after a stop.
    cache::TreeSnapshot snapshot(const Scope& scope);
    // Ends every request, and any later one, with an error, and writes out the cache. The destructor waits for that.
    void stop();
    // Stops, and waits.
    void join();

    const cache::Costs& first_costs() const { return first_costs_; }

private:
    void serve(Scheduler& scheduler);
    void answer_snapshot_requests(const Scheduler& scheduler);

    cache::Costs first_costs_;
    std::mutex mutex_;  // Guards the inboxes and stopping_.
    std::condition_variable wake_;
    std::vector<Request> inbox_;
    std::vector<cache::PredictedPrompt> predictions_;
    std::vector<ControlTask> tasks_;
    std::vector<std::pair<Scope, std::promise<cache::TreeSnapshot>>> snapshot_requests_;
    bool stopping_ = false;
    std::jthread thread_;
};

}  // namespace reprise::scheduler
