// Fits a model to this machine: it measures the free memory, and gives the planner the engine's own sizes.
#pragma once

#include <optional>

#include "serving/memory/layout.h"
#include "serving/settings.h"

namespace reprise::serving {

struct Fitted {
    Settings settings;
    std::optional<MemoryLayout> layout;  // There is none if nothing was planned.
    bool is_short = false;               // Less memory will stay free than the margins ask for.
    std::vector<std::string> changes;    // Each says what was given up, and names the flag that decides it.
};

// Fills in all that the settings leave open, and reads no weights. The files must have been downloaded. `spare_ram`
// stands in for this machine's. With `always`, there is a layout even if the settings leave nothing open.
Fitted fit(Settings settings, std::optional<std::size_t> spare_ram = std::nullopt, bool always = false);

// The same with what `reprise tune` has found, for a load. It logs the changes.
Settings ready_to_load(Settings settings);

// Whether there is room to pin the weights that lie in RAM.
bool can_pin_weights(const MemoryLayout& layout);

// The default for --cache-ram, where that much RAM is free beside the model.
std::size_t ram_cache_share(std::size_t spare_bytes, const CacheSettings& cache);

}  // namespace reprise::serving
