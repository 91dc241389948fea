#include "engine/footprint.h"

#include <llama-cpp.h>

#include "engine/assertions.h"
#include "engine/context_handle.h"
#include "engine/heads/head_params.h"
#include "engine/log.h"
#include "engine/runtime.h"
#include "engine/undeclared.h"

namespace reprise::engine {
namespace {

std::string memory_of(ggml_backend_buffer_type_t type) {
    ggml_backend_dev_t device = ggml_backend_buft_get_device(type);
    // Repacked weights are in RAM, although their type does not say so.
    if (ggml_backend_buft_is_host(type) || device == nullptr) return kHostMemory;
    return ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU ? kHostMemory : ggml_backend_dev_name(device);
}

}  // namespace

void add_to(Footprint& sum, const Footprint& more) {
    for (const auto& [memory, use] : more) {
        sum[memory].weights += use.weights;
        sum[memory].state += use.state;
        sum[memory].compute += use.compute;
    }
}

Footprint memory_use(const llama_context* context, const llama_context* head) {
    Footprint uses;
    if (!is_exported(llama_get_memory_breakdown)) return uses;
    for (const auto& [type, use] : llama_get_memory_breakdown(context))
        add_to(uses, {{memory_of(type), {.weights = use.model, .state = use.context, .compute = use.compute}}});
    if (head == nullptr) return uses;
    const bool is_built_in = llama_get_model(head) == llama_get_model(context);
    for (const auto& [type, use] : llama_get_memory_breakdown(head)) {
        add_to(uses, {{memory_of(type),
                       {.weights = is_built_in ? 0 : use.model, .state = use.context, .compute = use.compute}}});
    }
    return uses;
}

Footprint footprint(const Model& model, const ContextSettings& settings) {
    if (!is_exported(llama_get_memory_breakdown)) throw Error("this llama.cpp does not report its use of memory");
    const LogScope scope(LogMode::dry_run);
    const ThrowingAssertions guard;
    const llama_context_ptr context(llama_init_from_model(model.handle(), context_params(model, settings)));
    if (!context) throw Error("cannot create the context");
    if (!settings.head) return memory_use(context.get(), nullptr);

    const llama_context_ptr head(
        llama_init_from_model(model.head_model().handle(), head_params(model, settings, context.get())));
    if (!head) throw Error("cannot create the draft head's context");
    return memory_use(context.get(), head.get());
}

int layer_count(const Model& model) {
    return llama_model_n_layer(model.handle()) + llama_model_n_layer_nextn(model.handle()) + 1;
}

}  // namespace reprise::engine
