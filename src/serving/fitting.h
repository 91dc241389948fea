#pragma once

#include "engine/devices.h"
#include "serving/settings.h"

namespace reprise::serving {

struct Room {
    std::string memory;
    std::size_t bytes = 0;
    bool is_known = true;  // False for a device that does not report its size.
};

// The free memory of each GPU, or without GPUs that of the host, if the system reports it.
std::vector<Room> free_memory(const std::vector<engine::Device>& gpus);

// Fills in all that the settings leave open before a load, by fitting the model to memory. The files must have been
// downloaded.
Settings ready_to_load(Settings settings);

}  // namespace reprise::serving
