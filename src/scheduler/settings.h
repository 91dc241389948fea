#pragma once

#include <cstddef>

#include "cache/cost_meter.h"

namespace reprise::scheduler {

struct Settings {
    std::size_t cache_bytes = std::size_t{8192} << 20U;
    cache::PinnedCosts pinned_costs;
};

}  // namespace reprise::scheduler
