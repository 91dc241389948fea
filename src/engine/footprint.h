// The memory that a model and its context would take, as libllama counts it. With a dry model, only recurrent state is
// really allocated, and only for a moment.
#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "engine/model.h"

namespace reprise::engine {

inline constexpr const char* kHostMemory = "RAM";

// Bytes by the name of a GPU, or kHostMemory.
using Footprint = std::map<std::string, std::size_t>;

// Sums weights, KV, recurrent state and compute buffers. Throws Error, also if libllama cannot report them.
Footprint footprint(const Model& model, const ContextSettings& settings);

// The number of layers as -ngl counts them: with the MTP layers and the output layer.
int layer_count(const Model& model);

}  // namespace reprise::engine
