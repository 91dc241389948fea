#pragma once

#include <array>
#include <cstdint>
#include <mutex>

#include "scheduler/request.h"

namespace reprise::scheduler {

// What a scheduler has done since its start. Counts are of tokens unless their names say otherwise.
struct Stats {
    std::int64_t requests = 0;
    std::int64_t computed = 0;
    std::int64_t reused = 0;
    std::array<std::int64_t, 5> wasted{};  // By Waste.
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

    // These are for now.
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

// Lets any thread read the totals without waiting for an engine call.
class SharedStats {
public:
    void set(const Stats& totals) {
        const std::scoped_lock lock(mutex_);
        totals_ = totals;
    }

    Stats get() const {
        const std::scoped_lock lock(mutex_);
        return totals_;
    }

private:
    mutable std::mutex mutex_;
    Stats totals_;
};

}  // namespace reprise::scheduler
