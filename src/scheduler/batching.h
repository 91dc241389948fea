// What goes into the next engine call.
#pragma once

#include <list>
#include <vector>

#include "scheduler/job.h"
#include "scheduler/sequences.h"

namespace reprise::scheduler {

struct Share {
    Job* job = nullptr;
    int tokens = 0;
    cache::Marks checkpoints;  // To take after the call.
};

class Batcher {
public:
    explicit Batcher(const engine::Context& context) : context_(context) {}

    // One token for each job that generates, and a chunk of the most urgent prompts. Never empty if a job runs.
    std::vector<Share> next(std::list<Job>& running, const Sequences& sequences, const cache::Costs& costs);
    // Counts drafts that took the replies' time too.
    void charge(double seconds) { owed_to_replies_ -= seconds; }
    // The most prompt tokens for a call that holds up `generating` replies.
    int chunk_size(const cache::Costs& costs, int generating) const;

private:
    const engine::Context& context_;
    double owed_to_replies_ = 0;  // Seconds in which they have the engine to themselves.
};

}  // namespace reprise::scheduler
