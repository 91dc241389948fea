#include "engine/context_handle.h"

#include <fmt/format.h>
#include <llama.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "base/errors.h"
#include "engine/assertions.h"
#include "engine/offloading.h"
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

void set_rope(llama_context_params& params, const RopeSettings& rope) {
    static_assert(static_cast<int>(RopeScaling::none) == LLAMA_ROPE_SCALING_TYPE_NONE &&
                  static_cast<int>(RopeScaling::yarn) == LLAMA_ROPE_SCALING_TYPE_YARN);
    if (rope.scaling) params.rope_scaling_type = static_cast<llama_rope_scaling_type>(*rope.scaling);
    params.rope_freq_base = rope.base.value_or(params.rope_freq_base);
    params.rope_freq_scale = rope.scale.value_or(params.rope_freq_scale);
    params.yarn_ext_factor = rope.yarn_mix.value_or(params.yarn_ext_factor);
    params.yarn_attn_factor = rope.yarn_magnitude.value_or(params.yarn_attn_factor);
    params.yarn_beta_fast = rope.yarn_fast.value_or(params.yarn_beta_fast);
    params.yarn_beta_slow = rope.yarn_slow.value_or(params.yarn_beta_slow);
    params.yarn_orig_ctx = rope.yarn_original_context;
}

llama_state_seq_flags flags_of(Part part) {
    return part == Part::all ? LLAMA_STATE_SEQ_FLAGS_NONE : LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY;
}

bool has_architecture(const llama_model* model, std::string_view name) {
    std::array<char, 64> stored{};
    llama_model_meta_val_str(model, "general.architecture", stored.data(), stored.size());
    return name == stored.data();
}

// CogVLM's graph does not pick the rows of the outputs, so the engine would give the first tokens' logits for them.
bool needs_every_output(const llama_model* model) { return has_architecture(model, "cogvlm"); }

llama_context* create(const Model& model, const llama_context_params& params) {
    const ThrowingAssertions guard;
    llama_context* context = llama_init_from_model(model.handle(), params);
    if (context == nullptr)
        throw Error("cannot create the context (if memory is short, try a smaller -c or -ngl, or --spec-type none)");
    return context;
}

int sequences_with_one_spare(const ContextSettings& settings) {
    return (settings.sequences * (settings.backups ? 2 : 1)) + (settings.pooling ? 0 : 1);
}

}  // namespace

int extra_spares_of(const ContextSettings& settings) {
    if (settings.backups || settings.pooling) return 0;
    const int most = std::min(micro_batch_of(settings), static_cast<int>(llama_max_parallel_sequences()));
    return std::clamp(most - sequences_with_one_spare(settings), 0, settings.extra_spares);
}

int micro_batch_of(const ContextSettings& settings) {
    return std::min({settings.batch, settings.micro_batch, settings.size > 0 ? settings.size : settings.batch});
}

llama_context_params context_params(const ContextSettings& settings) {
    const int with_spare = sequences_with_one_spare(settings) + extra_spares_of(settings);
    const int smallest = micro_batch_of(settings);
    // The engine aborts when a batch cannot hold a token of every sequence.
    if (smallest < with_spare) {
        throw InvalidInput(fmt::format("-c, -b and -ub must be larger than {}-np, which is {}",
                                       settings.backups ? "twice " : "", settings.sequences));
    }
    llama_context_params params = llama_context_default_params();
    params.n_ctx = settings.size;
    params.n_batch = settings.batch;
    params.n_ubatch = settings.micro_batch;
    params.n_seq_max = with_spare;
    params.n_outputs_max = std::max(with_spare, settings.verify_size);  // Below n_seq_max, libllama aborts.
    params.n_rs_seq = std::min(settings.rollback, smallest - 2);        // It aborts unless n_rs_seq + 1 < n_ubatch.
    params.n_threads = thread_count(settings);
    params.n_threads_batch = batch_thread_count(settings);
    params.flash_attn_type = flash_attention_type(settings.flash_attention);
    params.type_k = cache_type(settings.key_type);
    params.type_v = cache_type(settings.value_type);
    params.kv_unified = true;  // A ranged copy between sequences aborts otherwise.
    params.swa_full = false;
    params.no_perf = true;
    if (settings.pooling) {
        static_assert(static_cast<int>(Pooling::rank) == LLAMA_POOLING_TYPE_RANK);
        params.embeddings = true;
        params.pooling_type = static_cast<enum llama_pooling_type>(*settings.pooling);
        params.n_outputs_max = params.n_batch;
    }
    params.offload_kqv = settings.offloads_state;
    params.op_offload = settings.offloads_operations;
    params.moe_cache_size = settings.expert_cache_bytes;
    set_rope(params, settings.rope);
    return params;
}

// libllama has no function that reports these defects, so the models are recognized by name.
bool runs_alone(const Model& model, const ContextSettings& settings) {
    // PLaMo 2 stores its recurrent state at a wrong offset when a micro-batch has several sequences.
    if (has_architecture(model.handle(), "plamo2")) return true;
    // MiniMax M3's sparse attention takes a cell's index for its position, and so falls back to dense attention in a
    // cache that sequences share. The engine says so only in its log, and only once in a process.
    return has_architecture(model.handle(), "minimax-m3") && settings.flash_attention != FlashAttention::off;
}

llama_context_params context_params(const Model& model, const ContextSettings& settings) {
    llama_context_params params = context_params(settings);
    if (runs_alone(model, settings)) params.n_seq_max = 1;
    if (needs_every_output(model.handle())) params.n_outputs_max = params.n_batch;
    return params;
}

ContextHandle::ContextHandle(const Model& model, const ContextSettings& settings)
    : offload_batch_(settings.offload_batch),
      context_(create(model, context_params(model, settings)), llama_free),
      batch_(llama_batch_ext_init(get()), llama_batch_ext_free) {
    if (llama_get_memory(get()) == nullptr && !settings.pooling)
        throw InvalidInput("this model does not generate text; start it with --embeddings or --reranking");
    threads_ = ThreadPools::make(settings);
    threads_.attach(get());
    model.adapters().apply_loras(get());
    model.adapters().apply_control_vector(get());
}

ContextHandle::ContextHandle(const Model& head, const llama_context_params& params, const ContextHandle& target)
    : offload_batch_(target.offload_batch_),
      context_(create(head, params), llama_free),
      batch_(llama_batch_ext_init(get()), llama_batch_ext_free) {
    target.threads_.attach(get());
    head.adapters().apply_loras(get());  // A built-in head shares the model's embeddings and output layer.
}

int ContextHandle::batch_size() const { return static_cast<int>(llama_n_batch(get())); }

int ContextHandle::add(int sequence, int position, Token token, bool wants_logits) const {
    const int index = llama_batch_ext_add_token(batch(), sequence, token);
    if (index < 0) {
        llama_batch_ext_clear(batch());
        throw Error(fmt::format("the engine refused token {} (status {})", token, index));
    }
    llama_batch_ext_set_pos(batch(), index, &position);
    llama_batch_ext_set_output_logits(batch(), index, wants_logits);
    return index;
}

void ContextHandle::submit() const {
    if (needs_every_output(llama_get_model(get()))) {
        for (int index = 0; llama_batch_ext_set_output_logits(batch(), index, true);) ++index;
    }
    limit_offloading(offload_batch_);
    const int status = llama_process(get(), LLAMA_PROCESS_TYPE_DECODE, batch());
    llama_batch_ext_clear(batch());
    if (status != 0) throw Error(fmt::format("the engine failed on a batch (status {})", status));
}

void ContextHandle::await() const { llama_synchronize(get()); }

std::span<const float> ContextHandle::logits(int index, int vocabulary_size) const {
    const float* row = llama_get_logits_ith(get(), index);
    if (row == nullptr) throw Error("the engine gave no logits");
    return {row, static_cast<std::size_t>(vocabulary_size)};
}

int ContextHandle::length(int sequence) const {
    return llama_memory_seq_pos_max(llama_get_memory(get()), sequence) + 1;
}

void ContextHandle::share(int source, int target, int from, int to) const {
    llama_memory_seq_cp(llama_get_memory(get()), source, target, from, to);
}

bool ContextHandle::remove(int sequence, int from) const {
    return llama_memory_seq_rm(llama_get_memory(get()), sequence, from, -1);
}

void ContextHandle::wipe() const { llama_memory_clear(llama_get_memory(get()), true); }

// libllama has no query for this, but a memory that cannot copy a range fails an assertion before any change.
bool ContextHandle::can_share_ranges() const {
    if (llama_n_seq_max(get()) < 2) return false;
    try {
        const ThrowingAssertions guard;
        share(0, 1, 1, 2);
    } catch (const Error&) {
        return false;
    }
    return true;
}

bool ContextHandle::has_checkpoints() const {
    // For a plain KV cache, libllama's partial state is either just a header or the whole state.
    constexpr std::size_t kHeaderBytes = 8;
    const std::size_t size = state_size(0, Part::checkpoint);
    return size > kHeaderBytes && size != state_size(0, Part::all);
}

std::size_t ContextHandle::state_size(int sequence, Part part) const {
    return llama_state_seq_get_size_ext(get(), sequence, flags_of(part));
}

std::size_t ContextHandle::save(int sequence, std::span<std::byte> out, Part part) const {
    auto* data = reinterpret_cast<std::uint8_t*>(out.data());
    return llama_state_seq_get_data_ext(get(), data, out.size(), sequence, flags_of(part));
}

std::span<const std::byte> ContextHandle::load(int sequence, std::span<const std::byte> bytes, Part part) const {
    const auto* data = reinterpret_cast<const std::uint8_t*>(bytes.data());
    const std::size_t read = llama_state_seq_set_data_ext(get(), data, bytes.size(), sequence, flags_of(part));
    if (read == 0) throw Error("cannot load saved state");
    return bytes.subspan(read);
}

}  // namespace reprise::engine
