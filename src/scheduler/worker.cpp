#include "scheduler/worker.h"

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

Worker::Worker(engine::Context& context, const Settings& settings) {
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

void Worker::submit(std::vector<Request> requests) {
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

void Worker::expect(Forecast forecast) {
    const std::scoped_lock lock(mutex_);
    forecasts_.push_back(std::move(forecast));
    wake_.notify_one();
}

void Worker::run_errand(Errand errand) {
    const std::scoped_lock lock(mutex_);
    if (!stopping_) errands_.push_back(std::move(errand));
    wake_.notify_one();
}

cache::Survey Worker::survey(const Scope& scope) {
    std::unique_lock lock(mutex_);
    if (stopping_) return {};
    std::future<cache::Survey> answer = surveys_.emplace_back(scope, std::promise<cache::Survey>()).second.get_future();
    wake_.notify_one();
    lock.unlock();
    return answer.get();
}

void Worker::answer_surveys(const Scheduler& scheduler) {
    for (auto& [scope, answer] : std::exchange(surveys_, {}))
        answer.set_value(cache::Survey::of(scheduler.trie(), scope));
}

void Worker::stop() {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    wake_.notify_one();
}

void Worker::join() {
    stop();
    if (thread_.joinable()) thread_.join();
}

void Worker::serve(Scheduler& scheduler) {
    const auto called = [&] {
        answer_surveys(scheduler);  // They are no call: an open page must not keep the server from its idle work.
        return stopping_ || !inbox_.empty() || !errands_.empty();
    };
    const auto told = [&] { return called() || !forecasts_.empty(); };
    const auto take_forecasts = [&] {
        for (Forecast& forecast : std::exchange(forecasts_, {})) scheduler.expect(std::move(forecast));
    };
    std::unique_lock lock(mutex_);
    for (;;) {
        if (!scheduler.has_work() && !wake_.wait_for(lock, kIdleAfter, called)) {
            take_forecasts();
            for (bool more = true; more && !told();) {
                lock.unlock();
                more = scheduler.tidy();
                lock.lock();
            }
            wake_.wait_for(lock, kRetryAfter, told);
        }
        take_forecasts();
        for (Request& request : std::exchange(inbox_, {})) scheduler.submit(std::move(request));
        for (Errand& errand : std::exchange(errands_, {})) scheduler.run_errand(std::move(errand));
        answer_surveys(scheduler);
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
