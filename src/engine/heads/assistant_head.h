#pragma once

#include "engine/heads/draft_head.h"

namespace reprise::engine {

// Gemma 4's assistant. It attends to the model's own KV and writes none, so it has nothing to save. All that it keeps
// is the hidden state of each sequence's last token, and after a restore it waits until the model has computed one.
class AssistantHead : public DraftHead {
public:
    AssistantHead(const Model& model, const ContextSettings& settings, const ContextHandle& target);

    bool can_draft(int sequence) const override { return !tracks_[sequence].hidden.empty(); }
    Rows draft(std::span<const Proposal> proposals) override;
    void drop_drafts() override;

protected:
    const ContextHandle& handle() const override { return handle_; }
    void borrow(int sequence, int /*donor*/, int length) override { tracks_[sequence] = {.length = length}; }

private:
    struct Track {
        int length = 0;
        std::vector<float> hidden;        // The model's hidden state after the last token.
        std::vector<float> draft_hidden;  // The assistant's hidden state after the last proposal.
    };

    void follow(int sequence, TokenSpan tokens, int first) override;
    void append_block(int sequence, int /*from*/, int to, std::span<const std::byte> /*saved*/) override {
        tracks_[sequence].length = to;
    }

    llama_context* target_;
    ContextHandle handle_;
    int vocabulary_size_;
    std::vector<Track> tracks_;
};

}  // namespace reprise::engine
