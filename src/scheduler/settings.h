#pragma once

#include <cstddef>

#include "cache/cost_meter.h"
#include "cache/eviction.h"
#include "store/disk.h"

namespace reprise::scheduler {

struct Settings {
    std::size_t cache_bytes = std::size_t{8192} << 20U;
    cache::PinnedCosts pinned_costs;
    store::Disk* disk = nullptr;  // It must outlive the scheduler.
    cache::Ranking ranking = cache::by_worth;
};

}  // namespace reprise::scheduler
