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

struct MemoryUse {
    std::size_t weights = 0;
    std::size_t state = 0;  // This counts the cache of experts too.
    std::size_t compute = 0;

    std::size_t total() const { return weights + state + compute; }
};

// The keys are the names of GPUs, and kHostMemory.
using Footprint = std::map<std::string, MemoryUse>;

void add_to(Footprint& sum, const Footprint& more);

// What a context and its model take, with the context of its draft head if it has one. Empty if libllama cannot report
// it.
Footprint memory_use(const llama_context* context, const llama_context* head);

// The same for a context that is made only for this. Throws Error, also if libllama cannot report it.
Footprint footprint(const Model& model, const ContextSettings& settings);

// The number of layers as -ngl counts them: with the MTP layers and the output layer.
int layer_count(const Model& model);

}  // namespace reprise::engine
