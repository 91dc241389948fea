#pragma once

#include <list>

#include "base/stopwatch.h"
#include "kv/sequence.h"
#include "scheduler/request.h"
#include "speculation/controller.h"

namespace reprise::scheduler {

// A request on its way: waiting, or loading or running in a sequence.
struct Job {
    Request request;  // Its prompt's tokens grow with the reply.
    Report report;
    cache::CheckpointHints hints;
    cache::Match match;  // When it last got a sequence.
    speculation::History history;
    kv::Lease lease;  // Null while the job waits.
    bool has_run = false;
    bool has_ended = false;  // For its listener.
    int position = 0;        // Its tokens that are computed; while it waits, those that it could reuse.
    int swapped_out_at = 0;
    int awaited = 0;               // Another job waits for it to reach this position.
    std::optional<Stopwatch> run;  // Since it first got a sequence.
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
    // As opposed to generating.
    bool is_prefilling() const { return report.generated == 0 || pending() > 1; }
    // The seconds until its prompt is read, or as far as another job needs.
    double work(const cache::Costs& costs) const {
        return (awaited > position ? awaited - position : pending()) * costs.token;
    }
    // Lowest goes first: short prompts overtake long ones, but not for ever.
    double rank(const cache::Costs& costs) const { return work(costs) - credit; }
    // Once served it ranks no lower than zero, which a short newcomer soon undercuts.
    void spend_credit(const cache::Costs& costs) { credit = std::min(credit, work(costs)); }
    double seconds() const { return run ? run->seconds() : 0; }

    void tell_progress() const {
        request.listener->on_progress(
            {.total = report.prompt, .reused = report.reused, .done = position, .seconds = seconds()});
    }
};
using Jobs = std::list<Job>;

}  // namespace reprise::scheduler
