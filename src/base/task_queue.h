#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace reprise {

// A thread that runs tasks in order, and finishes them before it is destroyed. Threads may share it.
class TaskQueue {
public:
    using Task = std::function<void()>;  // It must not throw.

    // `routine` runs about once a second, between tasks.
    explicit TaskQueue(Task routine = [] {});
    TaskQueue(const TaskQueue&) = delete;
    TaskQueue& operator=(const TaskQueue&) = delete;
    ~TaskQueue();

    void add(Task task);

private:
    void run(const Task& routine);

    std::mutex mutex_;  // Guards the queue and stopping_.
    std::condition_variable wake_;
    std::deque<Task> queue_;
    bool stopping_ = false;
    std::jthread thread_;
};

}  // namespace reprise
