#include "scheduler/engine_thread.h"

#include <chrono>
#include <future>
#include <optional>
#include <utility>

namespace reprise::scheduler {
namespace {

// An agent's next request often follows at once, and should not have to wait for a copy that it may not need.
constexpr std::chrono::milliseconds kIdleAfter{50};
// A disk that was full, or an allowance that was spent, may take writes again.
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
    const std::scoped_lock lock(mutex_);
    for (Request& request : requests) {
        if (stopping_) {
            request.listener->on_end({.error = kStopping});
        } else {
            inbox_.push_back(std::move(request));
        }
    }
    wake_.notify_one();
}

void EngineThread::expect(cache::PredictedPrompt predicted) {
    const std::scoped_lock lock(mutex_);
    predictions_.push_back(std::move(predicted));
    wake_.notify_one();
}

void EngineThread::run_task(ControlTask task) {
    const std::scoped_lock lock(mutex_);
    if (!stopping_) tasks_.push_back(std::move(task));
    wake_.notify_one();
}

cache::TreeSnapshot EngineThread::snapshot(const Scope& scope) {
    std::unique_lock lock(mutex_);
    if (stopping_) return {};
    std::future<cache::TreeSnapshot> answer =
        snapshot_requests_.emplace_back(scope, std::promise<cache::TreeSnapshot>()).second.get_future();
    wake_.notify_one();
    lock.unlock();
    return answer.get();
}

void EngineThread::answer_snapshot_requests(const Scheduler& scheduler) {
    for (auto& [scope, answer] : std::exchange(snapshot_requests_, {}))
        answer.set_value(scheduler.kv_manager().snapshot(scope));
}

void EngineThread::stop() {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    wake_.notify_one();
}

void EngineThread::join() {
    stop();
    if (thread_.joinable()) thread_.join();
}

void EngineThread::serve(Scheduler& scheduler) {
    const auto called = [&] {
        answer_snapshot_requests(
            scheduler);  // They are no call: an open page must not keep the server from its idle work.
        return stopping_ || !inbox_.empty() || !tasks_.empty();
    };
    const auto told = [&] { return called() || !predictions_.empty(); };
    const auto take_predictions = [&] {
        for (cache::PredictedPrompt& predicted : std::exchange(predictions_, {}))
            scheduler.expect(std::move(predicted));
    };
    std::unique_lock lock(mutex_);
    for (;;) {
        if (!scheduler.has_work() && !wake_.wait_for(lock, kIdleAfter, called)) {
            take_predictions();
            for (bool more = true; more && !told();) {
                lock.unlock();
                more = scheduler.do_idle_work();
                lock.lock();
            }
            wake_.wait_for(lock, kRetryAfter, told);
        }
        take_predictions();
        for (Request& request : std::exchange(inbox_, {})) scheduler.submit(std::move(request));
        for (ControlTask& task : std::exchange(tasks_, {})) scheduler.run_task(std::move(task));
        answer_snapshot_requests(scheduler);
        if (stopping_) break;
        lock.unlock();
        scheduler.step();
        lock.lock();
    }
    lock.unlock();
    scheduler.fail_all(kStopping);
    scheduler.flush();
}

}  // namespace reprise::scheduler
