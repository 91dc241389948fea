#include "scheduler/engine_thread.h"

#include <chrono>
#include <future>
#include <optional>
#include <utility>

namespace reprise::scheduler {
namespace {

// An idle server wakes this often, since deferred checkpoints fall due and a full disk may take writes again.
constexpr std::chrono::seconds kRetryAfter{30};
constexpr const char* kStopping = "the server is shutting down";

}  // namespace

EngineThread::EngineThread(engine::Context& context, const Settings& settings) {
    std::promise<cache::Costs> started;
    std::future<cache::Costs> costs = started.get_future();
    thread_ = std::jthread([this, &context, settings, started = std::move(started)]() mutable {
        std::optional<Scheduler> scheduler;
        try {
            started.set_value(scheduler.emplace(context, settings).costs());
        } catch (...) {
            started.set_exception(std::current_exception());
        }
        if (scheduler) serve(*scheduler);
    });
    first_costs_ = costs.get();
}

void EngineThread::submit(std::vector<Request> requests) {
    const Lock lock(mutex_);
    for (Request& request : requests) {
        if (stopping_) {
            request.listener->on_end({.error = kStopping});
        } else {
            inbox_.push_back(std::move(request));
        }
    }
    wake_.notify_one();
}

void EngineThread::add_prediction(cache::PredictedPrompt predicted) {
    const Lock lock(mutex_);
    predictions_.push_back(std::move(predicted));
    wake_.notify_one();
}

void EngineThread::run_task(kv::ControlTask task) {
    const Lock lock(mutex_);
    if (stopping_) throw std::runtime_error(kStopping);
    tasks_.push_back(std::move(task));
    wake_.notify_one();
}

cache::TreeSnapshot EngineThread::snapshot(const Scope& scope) {
    std::future<cache::TreeSnapshot> answer;
    {
        const Lock lock(mutex_);
        if (stopping_) return {};
        answer = snapshot_requests_.emplace_back(scope, std::promise<cache::TreeSnapshot>()).second.get_future();
        wake_.notify_one();
    }
    return answer.get();
}

void EngineThread::answer_snapshot_requests(const Scheduler& scheduler) {
    for (auto& [scope, answer] : std::exchange(snapshot_requests_, {}))
        answer.set_value(scheduler.kv_manager().snapshot(scope));
}

void EngineThread::stop() {
    const Lock lock(mutex_);
    stopping_ = true;
    wake_.notify_one();
}

void EngineThread::join() {
    stop();
    if (thread_.joinable()) thread_.join();
}

void EngineThread::take_predictions(Scheduler& scheduler) {
    for (cache::PredictedPrompt& predicted : std::exchange(predictions_, {}))
        scheduler.add_prediction(std::move(predicted));
}

// Tree snapshots do not count as activity, or a polling page would block idle work.
bool EngineThread::is_called(const Scheduler& scheduler) {
    answer_snapshot_requests(scheduler);
    return stopping_ || !inbox_.empty() || !tasks_.empty();
}

// Does the idle work, and then sleeps until there is something new.
void EngineThread::idle(Scheduler& scheduler) {
    const auto called = [&]() REQUIRES(mutex_) { return is_called(scheduler); };
    const auto has_news = [&]() REQUIRES(mutex_) { return is_called(scheduler) || !predictions_.empty(); };
    const std::chrono::duration<double> pause(scheduler.kv_manager().pause_before_idle_work());
    if (wake_.wait_for(mutex_, pause, called)) return;
    take_predictions(scheduler);
    for (bool more = true; more && !has_news();) {
        const Unlock unlock(mutex_);
        more = scheduler.do_idle_work();
    }
    wake_.wait_for(mutex_, kRetryAfter, has_news);
}

void EngineThread::serve(Scheduler& scheduler) {
    for (;; scheduler.step()) {
        const Lock lock(mutex_);
        if (!scheduler.has_work()) idle(scheduler);
        take_predictions(scheduler);
        for (Request& request : std::exchange(inbox_, {})) scheduler.submit(std::move(request));
        for (kv::ControlTask& task : std::exchange(tasks_, {})) scheduler.run_task(std::move(task));
        answer_snapshot_requests(scheduler);
        if (stopping_) break;
    }
    scheduler.fail_all(kStopping);
    scheduler.flush();
}

}  // namespace reprise::scheduler
