#pragma once

#include "engine/context_handle.h"

namespace reprise::engine {

// libllama's parameters for the context of the model's draft head, beside the model's context `target`. Its batch is
// one micro-batch. Throws InvalidInput or Error.
llama_context_params head_params(const Model& model, const ContextSettings& settings, llama_context* target);

}  // namespace reprise::engine
