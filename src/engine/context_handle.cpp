#include "engine/context_handle.h"

#include <fmt/format.h>
#include <llama.h>

#include <algorithm>

#include "base/errors.h"
#include "base/os.h"
#include "engine/runtime.h"

namespace reprise::engine {
namespace {

ggml_type cache_type(const std::string& name) {
    for (int id = 0; id < GGML_TYPE_COUNT; ++id) {
        const auto type = static_cast<ggml_type>(id);
        if (const char* known = ggml_type_name(type); known != nullptr && name == known) return type;
    }
    throw InvalidInput(fmt::format("unknown cache type '{}'", name));
}

llama_flash_attn_type flash_attention_type(FlashAttention setting) {
    if (setting == FlashAttention::automatic) return LLAMA_FLASH_ATTN_TYPE_AUTO;
    return setting == FlashAttention::on ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
}

llama_context* create(const Model& model, const ContextSettings& settings) {
    llama_context* context = llama_init_from_model(model.handle(), context_params(settings));
    if (context == nullptr) throw Error("cannot create the context (if memory is short, try a smaller -c or -ngl)");
    return context;
}

// The CPU back end is loaded at run time, so its functions are found by name.
template <class Function>
Function* cpu_function(const char* name) {
    return reinterpret_cast<Function*>(ggml_backend_reg_get_proc_address(ggml_backend_reg_by_name("CPU"), name));
}

}  // namespace

llama_context_params context_params(const ContextSettings& settings) {
    const int with_spare = settings.sequences + 1;
    // The engine aborts when a batch cannot hold a token of every sequence.
    if (std::min({settings.batch, settings.micro_batch, settings.size > 0 ? settings.size : with_spare}) < with_spare) {
        throw InvalidInput(fmt::format("-c, -b and -ub must be larger than -np, which is {}", settings.sequences));
    }
    llama_context_params params = llama_context_default_params();
    params.n_ctx = settings.size;
    params.n_batch = settings.batch;
    params.n_ubatch = settings.micro_batch;
    params.n_seq_max = with_spare;
    params.n_outputs_max = with_spare;  // It aborts with fewer outputs than sequences.
    params.n_threads = settings.threads > 0 ? settings.threads : os::usable_cores();
    params.n_threads_batch = settings.batch_threads > 0 ? settings.batch_threads : params.n_threads;
    params.flash_attn_type = flash_attention_type(settings.flash_attention);
    params.type_k = cache_type(settings.key_type);
    params.type_v = cache_type(settings.value_type);
    params.kv_unified = true;  // A ranged copy between sequences aborts otherwise.
    params.swa_full = false;
    params.no_perf = true;
    return params;
}

ContextHandle::ContextHandle(const Model& model, const ContextSettings& settings)
    : context_(create(model, settings), llama_free), batch_(llama_batch_ext_init(get()), llama_batch_ext_free) {
    if (llama_get_memory(get()) == nullptr) throw InvalidInput("this model does not generate text");
    // Without a pool of its own, an engine built without OpenMP starts threads for every token.
    auto params = ggml_threadpool_params_default(std::max(llama_n_threads(get()), llama_n_threads_batch(get())));
    threads_ = {cpu_function<decltype(ggml_threadpool_new)>("ggml_threadpool_new")(&params),
                cpu_function<decltype(ggml_threadpool_free)>("ggml_threadpool_free")};
    llama_attach_threadpool(get(), threads_.get(), nullptr);
}

}  // namespace reprise::engine
