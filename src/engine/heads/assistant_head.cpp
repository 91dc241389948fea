#include "engine/heads/assistant_head.h"

#include <llama.h>

#include "engine/heads/head_params.h"
#include "engine/runtime.h"
#include "engine/undeclared.h"

namespace reprise::engine {

AssistantHead::AssistantHead(const Model& model, const ContextSettings& settings, const ContextHandle& target)
    : target_(target.get()),
      handle_(model.head_model(), head_params(model, settings, target_), target),
      vocabulary_size_(model.vocabulary().size()),
      tracks_(settings.sequences) {
    llama_set_embeddings_nextn(target_, true, true);
    llama_set_embeddings_nextn(handle_.get(), true, true);
}

// The last of the tokens is always one of the batch's outputs.
void AssistantHead::follow(int sequence, TokenSpan tokens, int first) {
    if (tokens.empty()) return;
    const std::span<const float> row = hidden_row(target_, first + count(tokens) - 1);
    tracks_[sequence].length += count(tokens);
    tracks_[sequence].hidden.assign(row.begin(), row.end());
}

DraftHead::Rows AssistantHead::draft(std::span<const Proposal> proposals) {
    for (const auto& [sequence, token] : proposals) {
        require(can_draft(sequence), "a draft without the model's hidden state");
        const Track& track = tracks_[sequence];
        // The assistant was trained with all of a draft's tokens at one position.
        add_with_hidden(handle_, sequence, track.length, token,
                        track.draft_hidden.empty() ? track.hidden : track.draft_hidden, true);
    }
    handle_.submit();

    Rows logits;
    for (int i = 0; i < count(proposals); ++i) {
        const std::span<const float> row = hidden_row(handle_.get(), i);
        tracks_[proposals[i].sequence].draft_hidden.assign(row.begin(), row.end());
        logits.push_back(handle_.logits(i, vocabulary_size_));
    }
    return logits;
}

void AssistantHead::drop_drafts() {
    for (Track& track : tracks_) track.draft_hidden.clear();
}

}  // namespace reprise::engine
