// Decides what goes into the next engine call.
#pragma once

#include <vector>

#include "scheduler/job.h"

namespace reprise::scheduler {

struct BatchItem {
    Job* job = nullptr;
    int tokens = 0;
    cache::CheckpointHints checkpoints;  // These are taken after the call.
};

class Batcher {
public:
    explicit Batcher(const engine::Context& context) : context_(context) {}

    // Returns a token of each decoding job, and chunks of the most urgent prefills. A prefill may have to sit out.
    std::vector<BatchItem> next(Jobs& running, const cache::Costs& costs);
    // Counts the time that drafts took as part of the replies' share.
    void charge(double seconds) { owed_to_replies_ -= seconds; }

private:
    const engine::Context& context_;
    double owed_to_replies_ = 0;  // For this many seconds, calls carry no long prefill.
};

}  // namespace reprise::scheduler
