// The engine's options, and the readers that they share.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "cli/options.h"
#include "cli/values.h"

namespace reprise::cli {

std::vector<Option> context_options();
std::vector<Option> device_options();
std::vector<Option> loading_options();
std::vector<Option> thread_options();
std::vector<Option> rope_options();
std::vector<Option> adapter_options();
std::vector<Option> draft_options();

std::string cache_type(Text text);

// These serve for the model and for a draft model.
void set_gpu_layers(engine::ModelSettings& model, Text text);
void set_devices(engine::ModelSettings& model, Text text);
void add_tensor_overrides(engine::ModelSettings& model, Text text);
void set_cpu_expert_layers(engine::ModelSettings& model, Text text);

using ContextSetter = std::function<void(engine::ContextSettings&, Text)>;
// An option's `apply` that has `set` change the draft model's context.
std::function<void(Config&, Text)> for_draft_context(ContextSetter set);

}  // namespace reprise::cli
