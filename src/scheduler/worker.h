#pragma once

#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "cache/survey.h"
#include "scheduler/scheduler.h"

namespace reprise::scheduler {

// The one thread that drives a scheduler, and so the engine. Any thread may call these.
class Worker {
public:
    // Returns once the engine is warmed up. The context then belongs to the worker's thread.
    Worker(engine::Context& context, const Settings& settings);
    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;
    ~Worker() { stop(); }

    // The requests arrive together, so that they can share their prefixes.
    void submit(std::vector<Request> requests);
    void expect(Forecast forecast);
    // A stop drops errands that are not done.
    void run_errand(Errand errand);
    // Waits for the engine call under way, and changes nothing. Empty after a stop.
    cache::Survey survey(const Scope& scope);
    // Ends every request, and any later one, with an error, and writes out the cache. The destructor waits for that.
    void stop();
    // Stops, and waits.
    void join();

    const cache::Costs& first_costs() const { return first_costs_; }

private:
    void serve(Scheduler& scheduler);
    void answer_surveys(const Scheduler& scheduler);

    cache::Costs first_costs_;
    std::mutex mutex_;  // Guards the inboxes and stopping_.
    std::condition_variable wake_;
    std::vector<Request> inbox_;
    std::vector<Forecast> forecasts_;
    std::vector<Errand> errands_;
    std::vector<std::pair<Scope, std::promise<cache::Survey>>> surveys_;
    bool stopping_ = false;
    std::jthread thread_;
};

}  // namespace reprise::scheduler
