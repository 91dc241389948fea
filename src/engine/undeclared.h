// Functions that libllama exports but does not declare. They are weak symbols: null in a build that lacks them.
#pragma once

#include <llama.h>

#include <map>

struct llama_memory_breakdown_data {
    std::size_t model, context, compute;
};

[[gnu::weak]] std::map<ggml_backend_buffer_type_t, llama_memory_breakdown_data> llama_get_memory_breakdown(
    const llama_context* context);
[[gnu::weak]] void llama_set_embeddings_nextn(llama_context* context, bool enabled, bool outputs_only);
[[gnu::weak]] float* llama_get_embeddings_nextn_ith(llama_context* context, std::int32_t index);
