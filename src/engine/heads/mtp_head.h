#pragma once

#include "engine/heads/cached_head.h"

namespace reprise::engine {

// A multi-token prediction (MTP) head, which drafts one token in each call. Its KV at a position comes from the token
// there and the model's hidden state before it, so a checkpoint has to keep the last hidden state. Where a
// restore brings none, zeros stand in for it, and the KV of the next position is approximate.
class MtpHead : public CachedHead {
public:
    MtpHead(const Model& model, const ContextSettings& settings, const ContextHandle& target);

    bool can_draft(int sequence) const override;
    Rows draft(std::span<const Proposal> proposals) override;

protected:
    void borrow(int sequence, int donor, int length) override;

private:
    void follow(int sequence, TokenSpan tokens, int first) override;
    void add_input(int sequence, int position, const Input& input) override;
    void resume(int sequence, std::span<const std::byte> saved) override;
    std::span<const std::byte> pending(int sequence) const override;

    std::vector<std::vector<float>> hidden_;        // The model's hidden state after each sequence's last token.
    std::vector<std::vector<float>> draft_hidden_;  // The head's hidden state after each sequence's last proposal.
};

}  // namespace reprise::engine
