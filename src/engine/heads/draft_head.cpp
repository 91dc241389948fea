#include "engine/heads/draft_head.h"

#include <llama.h>

#include "engine/heads/assistant_head.h"
#include "engine/heads/block_head.h"
#include "engine/heads/mtp_head.h"
#include "engine/runtime.h"
#include "engine/undeclared.h"

namespace reprise::engine {

bool DraftHead::is_supported() {
    return is_exported(llama_set_embeddings_nextn) && is_exported(llama_get_embeddings_nextn_ith);
}

std::unique_ptr<DraftHead> DraftHead::make(const Model& model, const ContextSettings& settings,
                                           const ContextHandle& target) {
    if (model.head_kind() == HeadKind::assistant) return std::make_unique<AssistantHead>(model, settings, target);
    if (model.head_kind() == HeadKind::mtp) return std::make_unique<MtpHead>(model, settings, target);
    return std::make_unique<BlockHead>(model, settings, target);
}

std::span<const float> DraftHead::hidden_row(llama_context* context, int index) {
    const float* row = llama_get_embeddings_nextn_ith(context, index);
    if (row == nullptr) throw Error("the engine gave no hidden state");
    return {row, static_cast<std::size_t>(llama_model_n_embd_out(llama_get_model(context)))};
}

void DraftHead::add_with_hidden(const ContextHandle& handle, int sequence, int position, Token token,
                                std::span<const float> hidden, bool wants_logits) {
    const int index = handle.add(sequence, position, token, wants_logits);
    llama_batch_ext_set_embd_state(handle.batch(), index, {hidden.data(), 1, hidden.size()});
}

}  // namespace reprise::engine
