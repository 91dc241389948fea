#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace reprise::engine {

// Adds GPUs that are not there, with that much free memory each, and returns their names. The engine can plan a dry
// model on them as on real ones, but they hold and compute nothing. Call it once. Throws InvalidInput if this build
// cannot do it.
std::vector<std::string> imagine_gpus(const std::vector<std::size_t>& free_bytes, bool is_integrated);

}  // namespace reprise::engine
