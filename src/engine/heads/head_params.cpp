#include "engine/heads/head_params.h"

#include <fmt/format.h>
#include <llama.h>

#include <algorithm>

#include "engine/heads/block_format.h"
#include "engine/runtime.h"

namespace reprise::engine {
namespace {

// A head has few layers, for which a larger micro-batch would only take more memory.
constexpr unsigned kHeadMicroBatch = 512;
// A block drafter's buffers have room for the logits of every token of a micro-batch.
constexpr unsigned kLeastBlockBatch = 128;
constexpr unsigned kMostBlockBatch = 256;

// HeadKv says why each sequence has a twin.
void keep_whole_window(llama_context_params& params) {
    params.swa_full = true;
    params.n_seq_max *= 2;
    if (params.n_seq_max > llama_max_parallel_sequences()) {
        throw Error(fmt::format("a draft head with a sliding window allows {} sequences, spares included",
                                llama_max_parallel_sequences() / 2));
    }
}

void make_room_for_blocks(llama_context_params& params, const BlockFormat& format, int sequences) {
    const auto tokens = static_cast<unsigned>(format.tokens());
    params.ctx_type = LLAMA_CONTEXT_TYPE_DEFAULT;
    params.attention_type = format.is_causal ? LLAMA_ATTENTION_TYPE_CAUSAL : LLAMA_ATTENTION_TYPE_NON_CAUSAL;
    params.n_ubatch = std::clamp(tokens * sequences, kLeastBlockBatch, kMostBlockBatch);
    params.n_outputs_max = params.n_ubatch;
    params.n_ctx += params.n_ubatch;  // A block takes its cells even if the model has none left to verify it.
}

}  // namespace

llama_context_params head_params(const Model& model, const ContextSettings& settings, llama_context* target) {
    const HeadKind kind = model.head_kind();
    ContextSettings own = settings;
    if (kind != HeadKind::assistant) {
        own.key_type = settings.head_key_type.value_or(settings.key_type);
        own.value_type = settings.head_value_type.value_or(settings.value_type);
    }
    llama_context_params params = context_params(own);
    params.ctx_type = LLAMA_CONTEXT_TYPE_MTP;
    params.ctx_other = target;
    params.n_ctx = llama_n_ctx(target);
    params.n_ubatch = std::min(llama_n_ubatch(target), kHeadMicroBatch);
    params.n_outputs_max = 0;
    params.n_rs_seq = 0;
    params.moe_cache_size = 0;
    if (kind != HeadKind::assistant && model.head_model().has_window()) keep_whole_window(params);
    if (drafts_blocks(kind)) make_room_for_blocks(params, BlockFormat::of(model, settings), settings.sequences);
    // libllama aborts unless a batch, and its outputs, can hold a token of every sequence.
    params.n_batch = params.n_ubatch = std::max(params.n_ubatch, params.n_seq_max);
    params.n_outputs_max = std::max(params.n_outputs_max, params.n_seq_max);
    return params;
}

}  // namespace reprise::engine
