// Functions that libllama exports but does not declare.
#pragma once

#include <llama.h>

#include <map>

// They are weak symbols, and so null with an engine that lacks them. Windows cannot import a weak symbol. There the
// engine comes with the program, and has them.
#ifdef _WIN32
#define REPRISE_UNDECLARED
#else
#define REPRISE_UNDECLARED [[gnu::weak]]
#endif

struct llama_memory_breakdown_data {
    std::size_t model, context, compute;
};

REPRISE_UNDECLARED std::map<ggml_backend_buffer_type_t, llama_memory_breakdown_data> llama_get_memory_breakdown(
    const llama_context* context);
REPRISE_UNDECLARED void llama_set_embeddings_nextn(llama_context* context, bool enabled, bool outputs_only);
REPRISE_UNDECLARED float* llama_get_embeddings_nextn_ith(llama_context* context, std::int32_t index);
REPRISE_UNDECLARED void llama_set_embeddings_layer_inp(llama_context* context, std::uint32_t layer, bool enabled);
REPRISE_UNDECLARED float* llama_get_embeddings_layer_inp(llama_context* context, std::uint32_t layer);

namespace reprise::engine {

template <class Function>
bool is_exported(Function* function) {
    return function != nullptr;
}

}  // namespace reprise::engine
