// What goes into the next engine call.
#pragma once

#include <list>
#include <vector>

#include "kv/kv_manager.h"
#include "scheduler/job.h"

namespace reprise::scheduler {

struct BatchItem {
    Job* job = nullptr;
    int tokens = 0;
    cache::CheckpointHints checkpoints;  // To take after the call.
};

class Batcher {
public:
    // One token for each job that generates, and a chunk of the most urgent prompts. Never empty if a job runs.
    std::vector<BatchItem> next(std::list<Job>& running, const kv::KvManager& sequences, const cache::Costs& costs);
    // Counts drafts that took the replies' time too.
    void charge(double seconds) { owed_to_replies_ -= seconds; }

private:
    double owed_to_replies_ = 0;  // Seconds in which they have the engine to themselves.
};

}  // namespace reprise::scheduler
