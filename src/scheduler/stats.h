#pragma once

#include <array>
#include <cstdint>

#include "base/mutex.h"
#include "scheduler/request.h"

namespace reprise::scheduler {

// What a scheduler has done since its start. Counts are of tokens unless their names say otherwise.
struct Stats {
    std::int64_t requests = 0;
    std::int64_t computed = 0;
    std::int64_t reused = 0;
    std::array<std::int64_t, 5> wasted{};  // These are indexed by Waste.
    std::int64_t ahead = 0;
    std::int64_t generated = 0;
    std::int64_t drafted = 0;
    std::int64_t accepted = 0;
    std::int64_t drafts = 0;
    std::int64_t calls = 0;
    std::int64_t requests_in_calls = 0;
    double prompt_seconds = 0;
    double reply_seconds = 0;
    int longest = 0;

    // These describe the present.
    int running_requests = 0;
    int waiting_requests = 0;
    int live = 0;
    std::size_t ram_bytes = 0;
    std::size_t disk_bytes = 0;

    void add(const Report& report) {
        ++requests;
        computed += report.computed;
        reused += report.reused;
        wasted.at(static_cast<std::size_t>(report.cause)) += report.wasted();
        generated += report.generated;
        drafted += report.drafted;
        accepted += report.accepted;
        drafts += report.drafts;
        prompt_seconds += report.prompt_seconds;
        reply_seconds += report.reply_seconds;
        if (report.generated > 0) longest = std::max(longest, report.prompt + report.generated - 1);
    }
};

// Lets any thread read the stats without waiting for an engine call.
class SharedStats {
public:
    void set(const Stats& stats) {
        const Lock lock(mutex_);
        stats_ = stats;
    }

    Stats get() const {
        const Lock lock(mutex_);
        return stats_;
    }

private:
    mutable Mutex mutex_;
    Stats stats_ GUARDED_BY(mutex_);
};

}  // namespace reprise::scheduler
