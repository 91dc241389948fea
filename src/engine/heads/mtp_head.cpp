#include "engine/heads/mtp_head.h"

#include <llama.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/undeclared.h"

namespace reprise::engine {

MtpHead::MtpHead(const Model& model, const ContextSettings& settings, const ContextHandle& target)
    : CachedHead(model, settings, target),
      hidden_(settings.sequences, std::vector<float>(llama_model_n_embd_out(model.handle()))),
      draft_hidden_(settings.sequences) {
    llama_set_embeddings_nextn(target.get(), true, false);
    llama_set_embeddings_nextn(handle().get(), true, true);
}

void MtpHead::follow(int sequence, TokenSpan tokens, int first) {
    for (int i = 0; i < count(tokens); ++i) {
        const std::span<const float> row = hidden_row(target(), first + i);
        std::vector<float> before = std::exchange(hidden_[sequence], std::vector(row.begin(), row.end()));
        track_of(sequence).backlog.push_back({.token = tokens[i], .hidden = std::move(before)});
    }
}

void MtpHead::add_input(int sequence, int position, const Input& input) {
    add_with_hidden(handle(), sequence, position, input.token, input.hidden, false);
}

bool MtpHead::can_draft(int sequence) const {
    return std::ranges::any_of(hidden_[sequence], [](float value) { return value != 0; });
}

DraftHead::Rows MtpHead::draft(std::span<const Proposal> proposals) {
    // The backlog needs its own call: for the outputs, libllama returns the hidden states of a batch's first tokens.
    catch_up(proposals);
    for (const auto& [sequence, token] : proposals) {
        const Track& track = track_of(sequence);
        add_with_hidden(handle(), sequence, track.computed + track.drafted, token,
                        track.drafted > 0 ? draft_hidden_[sequence] : hidden_[sequence], true);
    }
    submit(true);

    Rows logits;
    for (int i = 0; i < count(proposals); ++i) {
        ++track_of(proposals[i].sequence).drafted;
        const std::span<const float> row = hidden_row(handle().get(), i);
        draft_hidden_[proposals[i].sequence].assign(row.begin(), row.end());
        logits.push_back(handle().logits(i, vocabulary_size()));
    }
    return logits;
}

void MtpHead::borrow(int sequence, int donor, int length) {
    CachedHead::borrow(sequence, donor, length);
    std::ranges::fill(hidden_[sequence], 0.0F);
}

void MtpHead::resume(int sequence, std::span<const std::byte> saved) {
    if (saved.size() == pending(sequence).size()) std::memcpy(hidden_[sequence].data(), saved.data(), saved.size());
}

std::span<const std::byte> MtpHead::pending(int sequence) const { return std::as_bytes(std::span(hidden_[sequence])); }

}  // namespace reprise::engine
