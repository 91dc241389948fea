// The GPUs, as the engine names them.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "engine/settings.h"

namespace reprise::engine {

struct Device {
    std::string name;
    std::string description;
    std::size_t total = 0;
    std::size_t free = 0;
    bool is_integrated = false;
    bool is_remote = false;
    bool shares_ram = false;          // What it holds takes the host's memory.
    bool skips_masked_cells = false;  // Its attention does not read cells that no token may see.
};

// Every GPU that --device can name.
std::vector<Device> gpus();
// Throws InvalidInput.
Device gpu_named(const std::string& name);
// The GPUs that may get layers of a model with these settings.
std::vector<Device> gpus_for(const ModelSettings& settings);

}  // namespace reprise::engine
