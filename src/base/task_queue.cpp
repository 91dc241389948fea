#include "base/task_queue.h"

#include <chrono>

namespace reprise {

TaskQueue::TaskQueue(Task routine) : thread_([this, routine = std::move(routine)] { run(routine); }) {}

TaskQueue::~TaskQueue() {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    wake_.notify_one();
}

void TaskQueue::add(Task task) {
    const std::scoped_lock lock(mutex_);
    queue_.push_back(std::move(task));
    wake_.notify_one();
}

void TaskQueue::run(const Task& routine) {
    using Clock = std::chrono::steady_clock;
    constexpr std::chrono::seconds kPeriod{1};
    for (Clock::time_point due = Clock::now() + kPeriod;;) {
        std::unique_lock lock(mutex_);
        wake_.wait_until(lock, due, [this] { return stopping_ || !queue_.empty(); });
        if (!stopping_ && Clock::now() >= due) {
            lock.unlock();
            routine();
            due = Clock::now() + kPeriod;
        } else if (!queue_.empty()) {
            const Task task = std::move(queue_.front());
            queue_.pop_front();
            lock.unlock();
            task();
        } else if (stopping_) {
            return;
        }
    }
}

}  // namespace reprise
