// The memory that a model and its context would take, as libllama counts it. With a dry model, only recurrent state is
// really allocated, and only for a moment.
#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "engine/model.h"

struct llama_context;

namespace reprise::engine {

inline constexpr const char* kHostMemory = "RAM";

// Bytes by the name of a GPU, or kHostMemory.
using Footprint = std::map<std::string, std::size_t>;

struct MemoryUse {
    std::size_t weights = 0;
    std::size_t state = 0;
    std::size_t compute = 0;
};

// What a context and its model take, by the same names. Empty if libllama cannot report it.
std::map<std::string, MemoryUse> memory_use(const llama_context* context);

// Sums weights, KV, recurrent state and compute buffers. Throws Error, also if libllama cannot report them.
Footprint footprint(const Model& model, const ContextSettings& settings);

// The number of layers as -ngl counts them: with the MTP layers and the output layer.
int layer_count(const Model& model);

}  // namespace reprise::engine
