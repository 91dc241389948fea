// Work on the KV cache that is no request, such as saving a slot. Another thread hands it to the engine thread.
#pragma once

#include <functional>
#include <future>
#include <optional>

#include "kv/kv_manager.h"

namespace reprise::kv {

// What a task may use, between two engine calls.
struct EngineAccess {
    KvManager& kv;
    int reserved_cells = 0;  // These must stay free for running requests.
    Timeout timeout{};       // The task may sleep this long. It is zero while any request runs.
    int limit = 0;           // The most cells that the context can have.
    int& wanted_cells;       // A task raises this to have a context with stages grow.
};

// A task is called at each step until it returns true. It may hold a lease in between. The engine thread drops it
// unfinished when requests need its cells, after a failure, and at a stop.
using ControlTask = std::function<bool(const EngineAccess&)>;
// Hands a task to the engine thread. Throws after a stop.
using SubmitTask = std::function<void(ControlTask)>;

// Runs a task, and waits until it has ended. Returns false if it was dropped, and passes on what it throws.
inline bool run_to_end(const SubmitTask& submit, ControlTask task) {
    auto end = std::make_shared<std::promise<void>>();
    std::future<void> ended = end->get_future();
    submit([task = std::move(task), end = std::move(end)](const EngineAccess& access) {
        try {
            if (!task(access)) return false;
            end->set_value();
        } catch (...) {
            end->set_exception(std::current_exception());
        }
        return true;
    });
    try {
        ended.get();
        return true;
    } catch (const std::future_error&) {
        return false;
    }
}

}  // namespace reprise::kv
