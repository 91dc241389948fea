#pragma once

#include "engine/settings.h"

struct llama_model;

namespace reprise::engine {

// The GPUs' shares as libllama's `tensor_split`. They must outlive the model, which keeps a pointer to them.
std::vector<float> share_table(std::vector<float> shares);

// Loads a model onto the devices that the settings name. The caller frees it. Throws InvalidInput or Error.
llama_model* load_weights(const ModelSettings& settings, const std::vector<float>& shares, bool with_head);

TensorOverride experts_on_cpu(int layer);
TensorOverride feed_forward_on_cpu(int layer);

}  // namespace reprise::engine
