#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <thread>

#include "base/mutex.h"

namespace reprise {

// A thread that runs tasks in order, and finishes them before it is destroyed. Thread-safe.
class TaskQueue {
public:
    using Task = std::function<void()>;  // A task must not throw.

    // `routine` runs about once a second, between tasks.
    explicit TaskQueue(Task routine = [] {});
    TaskQueue(const TaskQueue&) = delete;
    TaskQueue& operator=(const TaskQueue&) = delete;
    ~TaskQueue();

    // If `max_pending` tasks are waiting already, the oldest is dropped.
    void add(Task task, std::size_t max_pending = SIZE_MAX);

private:
    void run(const Task& routine);

    Mutex mutex_;
    Condition wake_;
    std::deque<Task> queue_ GUARDED_BY(mutex_);
    bool stopping_ GUARDED_BY(mutex_) = false;
    std::jthread thread_;
};

}  // namespace reprise
