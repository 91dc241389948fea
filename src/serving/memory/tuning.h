// The choices that only a measurement on the user's machine can make, and the file that remembers them.
#pragma once

#include <filesystem>
#include <string>

#include "serving/settings.h"

namespace reprise::serving {

// The defaults are llama-server's. The memory plan is made anew with them at each start.
struct Tuning {
    int micro_batch = 0;          // Zero leaves it as it is, as for the next one.
    int offload_batch = 0;        // The fewest tokens for which the GPU uploads weights.
    bool caches_experts = false;  // All experts lie in RAM, and the GPU's room for them becomes a cache.
    bool moves_dense = false;     // Feed-forward weights leave the GPU before whole layers do.
    bool pins_weights = false;    // The weights in RAM are not mapped, and so lie in memory that the GPU reads faster.

    auto operator<=>(const Tuning&) const = default;
};

// Whether the user's flags and variables leave each choice open.
bool leaves_placement_open(const Settings& settings);
bool leaves_loading_open(const Settings& settings);
bool leaves_offloading_open(const Settings& settings);

// Applies those of the choices that are open.
Settings with_tuning(Settings settings, const Tuning& tuning);
// The same with the choices that are remembered for this model on these GPUs, if there are any. It logs them.
Settings with_remembered_tuning(Settings settings);
// Returns the file. Throws std::system_error or InvalidInput.
std::filesystem::path remember_tuning(const Settings& settings, const Tuning& tuning);

std::string describe(const Tuning& tuning);

}  // namespace reprise::serving
