#pragma once

#include "engine/settings.h"

struct llama_model;

namespace reprise::engine {

// The GPUs' shares as the engine takes them. A model keeps a pointer to them.
std::vector<float> share_table(std::vector<float> shares);

// Reads a model's weights to where the settings put them. The caller frees it. Throws InvalidInput or Error.
llama_model* load_weights(const ModelSettings& settings, const std::vector<float>& shares, bool with_head);

TensorOverride experts_on_cpu(int layer);

}  // namespace reprise::engine
