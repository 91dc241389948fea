#pragma once

#include "cache/cost_meter.h"
#include "engine/context.h"

namespace reprise::kv {

// Warms up an empty context, and gives the meter its first measurements.
// Without `warms_up` it makes only the shortest calls, and real prompts teach the rest.
void calibrate(engine::Context& context, cache::CostMeter& meter, bool warms_up);

}  // namespace reprise::kv
