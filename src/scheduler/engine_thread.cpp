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
            request.listener->on_end({.id = request.id, .error = kStopping});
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
    cache::TreeSnapshot snapshot;
    ask(Query([&](const kv::KvManager& kv) { snapshot = kv.snapshot(scope); }), false);
    return snapshot;
}

std::vector<int> EngineThread::resume_points(const std::vector<Path>& prompts, bool announces_request) {
    std::vector<int> points(prompts.size());
    const auto look_up = [&](const kv::KvManager& kv) {
        std::ranges::transform(prompts, points.begin(),
                               [&](const Path& path) { return kv.look_up(path).match.resume; });
    };
    ask(Query(look_up), announces_request);
    return points;
}

void EngineThread::ask(Query query, bool announces_request) {
    std::future<void> answered = query.get_future();
    {
        const Lock lock(mutex_);
        if (stopping_) return;
        queries_.push_back(std::move(query));
        expects_request_ = expects_request_ || announces_request;
        wake_.notify_one();
    }
    answered.get();
}

void EngineThread::answer_queries(const Scheduler& scheduler) {
    for (Query& query : std::exchange(queries_, {})) query(scheduler.kv_manager());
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
    answer_queries(scheduler);
    return stopping_ || expects_request_ || !inbox_.empty() || !tasks_.empty();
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
        answer_queries(scheduler);
        expects_request_ = false;
        if (stopping_) break;
    }
    scheduler.fail_all(kStopping);
    scheduler.flush();
}

}  // namespace reprise::scheduler
