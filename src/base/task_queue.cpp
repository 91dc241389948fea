#include "base/task_queue.h"

#include <chrono>
#include <utility>

namespace reprise {

TaskQueue::TaskQueue(Task routine) : thread_([this, routine = std::move(routine)] { run(routine); }) {}

TaskQueue::~TaskQueue() {
    const Lock lock(mutex_);
    stopping_ = true;
    wake_.notify_one();
}

void TaskQueue::add(Task task, std::size_t max_pending) {
    const Lock lock(mutex_);
    if (queue_.size() >= max_pending) queue_.pop_front();
    queue_.push_back(std::move(task));
    wake_.notify_one();
}

void TaskQueue::run(const Task& routine) {
    using Clock = std::chrono::steady_clock;
    constexpr std::chrono::seconds kPeriod{1};
    const Lock lock(mutex_);
    for (Clock::time_point due = Clock::now() + kPeriod; !stopping_ || !queue_.empty();) {
        if (!stopping_ && Clock::now() >= due) {
            const Unlock unlock(mutex_);
            routine();
            due = Clock::now() + kPeriod;
        } else if (queue_.empty()) {
            wake_.wait_until(mutex_, due);
        } else {
            Task task = std::exchange(queue_.front(), nullptr);
            queue_.pop_front();
            const Unlock unlock(mutex_);
            std::exchange(task, nullptr)();  // This also destroys its captures outside the lock.
        }
    }
}

}  // namespace reprise
