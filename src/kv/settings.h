#pragma once

#include <cstddef>

#include "cache/cost_meter.h"
#include "cache/eviction.h"
#include "store/disk.h"

namespace reprise::kv {

struct Settings {
    std::size_t ram_bytes = std::size_t{8192} << 20U;
    cache::PinnedCosts pinned_costs;
    store::Disk* disk = nullptr;  // Not owned; must outlive the manager. Null turns the disk tier off.
    cache::Ranking ranking = cache::by_worth;
    int short_call = cache::kShortCall;  // Calls of fewer tokens upload no weights.
    bool warms_up = true;
};

}  // namespace reprise::kv
