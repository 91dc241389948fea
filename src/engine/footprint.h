// What a model and its context would take, by the engine's own count. With a dry model, only recurrent state is
// allocated, for a moment.
#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "engine/model.h"

namespace reprise::engine {

inline constexpr const char* kHostMemory = "RAM";

// Bytes by the name of a GPU, or kHostMemory.
using Footprint = std::map<std::string, std::size_t>;

// Weights, state and the buffers that calls compute in. Throws Error, also where the engine cannot tell.
Footprint footprint(const Model& model, const ContextSettings& settings);

// As -ngl counts them: with the MTP layers and the output.
int layer_count(const Model& model);

}  // namespace reprise::engine
