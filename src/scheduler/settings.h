#pragma once

#include <cstddef>
#include <vector>

#include "cache/cost_meter.h"
#include "cache/eviction.h"
#include "scheduler/tally.h"
#include "speculation/drafter.h"
#include "speculation/settings.h"
#include "store/disk.h"

namespace reprise::scheduler {

struct Settings {
    std::size_t cache_bytes = std::size_t{8192} << 20U;
    cache::PinnedCosts pinned_costs;
    store::Disk* disk = nullptr;  // It must outlive the scheduler.
    cache::Ranking ranking = cache::by_worth;
    speculation::Settings speculation;
    std::vector<speculation::Drafter*> drafters;  // So must they. Only the scheduler's thread uses them.
    Tally* tally = nullptr;                       // And so must it.
    bool warms_up = true;
};

}  // namespace reprise::scheduler
