#pragma once

#include <iosfwd>

#include "cli/config.h"

namespace reprise::cli {

// `reprise tune`: times the placements that may pay, and remembers the best. See docs/devices.md.
bool run_tune(const Config& config, std::ostream& out);

}  // namespace reprise::cli
