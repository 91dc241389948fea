#pragma once

#include <deque>
#include <optional>

#include "scheduler/request.h"

namespace reprise::explain {

// A prefill's speed and the time that it has left. Only recent calls count, since a long prompt slows as it grows.
class PrefillPace {
public:
    void add(const scheduler::Progress& progress);

    // In tokens a second. Nothing until a call has ended.
    std::optional<double> speed() const;
    // `waited` is the time since the last progress. Until a call has ended, this goes by the scheduler's estimate, and
    // it is nothing once that has proved too short.
    std::optional<double> seconds_left(double waited) const;

private:
    std::deque<scheduler::Progress> recent_;
};

}  // namespace reprise::explain
