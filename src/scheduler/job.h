#pragma once

#include <list>

#include "base/stopwatch.h"
#include "kv/sequence.h"
#include "scheduler/request.h"
#include "speculation/controller.h"

namespace reprise::scheduler {

// The scheduler's record of a request, which is waiting, restoring or running.
struct Job {
    Request request;  // Its prompt's tokens grow with the reply.
    Report report;
    cache::CheckpointHints hints;
    cache::Match match;  // This is the lookup's result when it last got a lease.
    speculation::History history;
    kv::Lease lease;  // Null while the job waits.
    bool has_run = false;
    bool has_ended = false;  // Its listener has been told of the end.
    int position = 0;        // This many tokens are computed, or could be reused while it waits.
    int swapped_out_at = 0;
    int awaited = 0;               // Another job waits for it to reach this position.
    std::optional<Stopwatch> run;  // It runs from the first lease on.
    double credit = 0;             // Seconds of its work that count as done, because it stood aside for others.

    // After a failed call that may have been its fault, it runs alone until it has computed this many tokens.
    int suspected_until = 0;
    bool has_unproven_state = false;  // What it would restore may hold NaN, and has to be tried first.
    bool may_draft = true;

    const Tokens& tokens() const { return request.prompt.tokens; }
    Path path() const { return request.prompt.path(); }
    bool is_cached() const { return request.prompt.is_cached; }
    int sequence() const { return lease->id(); }
    int pending() const { return count(tokens()) - position; }
    bool is_suspect() const { return suspected_until > 0; }
    bool is_prefilling() const { return report.generated == 0 || pending() > 1; }
    // Returns the seconds of prefill that are left, up to where another job waits for it.
    double work(const cache::Costs& costs) const {
        return (awaited > position ? awaited - position : pending()) * costs.token;
    }
    // The lowest rank goes first, so short prefills pass long ones until those have earned enough credit.
    double rank(const cache::Costs& costs) const { return work(costs) - credit; }
    // Once served it ranks no lower than zero, which a short newcomer soon undercuts.
    void spend_credit(const cache::Costs& costs) { credit = std::min(credit, work(costs)); }
    double seconds() const { return run ? run->seconds() : 0; }

    void tell_progress(const cache::Costs& costs) const {
        request.listener->on_progress({.total = report.prompt,
                                       .reused = report.reused,
                                       .done = position,
                                       .seconds = seconds(),
                                       .token_seconds = costs.token});
    }
};
using Jobs = std::list<Job>;

}  // namespace reprise::scheduler
