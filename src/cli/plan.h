#pragma once

#include <iosfwd>

#include "cli/config.h"

namespace reprise::cli {

// `reprise plan`: prints what would lie where, and reads no weights. Returns whether it all fits. See docs/devices.md.
bool run_plan(const Config& config, std::ostream& out);

}  // namespace reprise::cli
