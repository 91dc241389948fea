// Decides which waiting requests may start, and which running one makes way. It needs neither engine nor cache.
#pragma once

#include "cache/placement.h"
#include "scheduler/job.h"

namespace reprise::scheduler {

// Whether `job` should wait because another is about to restore or prefill a prefix of it. A job that prefills is then
// given a checkpoint hint there.
bool waits_for_shared_prefix(const Job& job, const Jobs& restoring, Jobs& running, const cache::Placement& placement);

// Whether later jobs must wait behind one that has found no room. They may pass it only while an older job runs, or it
// might never find any.
bool blocks_the_queue(const Job& job, const Jobs& running);

// Returns the prefill that `job` should preempt because it is much shorter, or the end of `running`.
Jobs::iterator find_preemptable(const Job& job, Jobs& running, const StateShape& shape, const cache::Costs& costs,
                                int micro_batch);

}  // namespace reprise::scheduler
