#pragma once

#include "cache/cost_meter.h"
#include "engine/context.h"

namespace reprise::scheduler {

// Warms up an empty context, and gives the meter its first measurements. Returns its costs.
cache::Costs calibrate(engine::Context& context, cache::CostMeter& meter);

}  // namespace reprise::scheduler
