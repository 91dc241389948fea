#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <utility>

namespace reprise::simulation {

// What the scheduler's thread is doing.
enum class Activity : std::uint8_t { idle, computing, saving, loading, waiting, rebuilding };

// Virtual seconds. They pass only when a fake spends them, so a run does not depend on the machine.
class Clock {
public:
    double now() const { return now_; }
    void at(double time, std::function<void()> event) { events_.emplace(time, std::move(event)); }

    void spend(double seconds, Activity activity) { pass_until(now_ + seconds, activity); }
    void pass_until(double end, Activity activity) {
        felt_[activity] += std::max(0.0, end - std::max(now_, wanted_from_));
        now_ = std::max(now_, end);
        while (!events_.empty() && events_.begin()->first <= now_) events_.extract(events_.begin()).mapped()();
    }

    // Time is felt only while a request is there, as one is from `time` on.
    void wanted_from(double time) { wanted_from_ = time; }
    double felt(Activity activity) const { return felt_.contains(activity) ? felt_.at(activity) : 0; }

private:
    double now_ = 0;
    double wanted_from_ = INFINITY;
    std::multimap<double, std::function<void()>> events_;
    std::map<Activity, double> felt_;
};

}  // namespace reprise::simulation
