#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/mutex.h"
#include "base/stopwatch.h"
#include "scheduler/request.h"

namespace reprise::explain {

// How far one request has come. The engine thread notes that, and the finisher reads it. Neither does more than copy
// while it holds the lock.
class Watch {
public:
    struct State {
        scheduler::Status status = scheduler::Status::waiting;
        Stopwatch in_status;
        std::optional<scheduler::Progress> first;
        scheduler::Progress latest;  // Its seconds leave out those in which the request was swapped out.
        Stopwatch since_latest;
        int generated = 0;
        Stopwatch since_first_token;
    };

    // Gives the request its number, which no request to any model has had.
    Watch();

    std::uint64_t id() const { return id_; }

    void note_status(scheduler::Status status);
    // Returns whether this is the first progress, with which the request starts.
    bool note_progress(const scheduler::Progress& progress);
    void note_token(std::string_view text);

    State state() const;
    // Returns the text of the tokens since the last call.
    std::string take_text();

private:
    std::uint64_t id_;
    mutable Mutex mutex_;
    State state_ GUARDED_BY(mutex_);
    double seconds_aside_ GUARDED_BY(mutex_) = 0;
    std::string text_ GUARDED_BY(mutex_);
};

}  // namespace reprise::explain
