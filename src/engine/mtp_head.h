#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "engine/context_handle.h"
#include "types/drafts.h"
#include "types/token.h"

namespace reprise::engine {

// A model's multi-token prediction (MTP) head, with the same sequences as the Context that owns it.
//
// Its KV at a position comes from the token there and the model's hidden state before it. Tokens wait in a backlog
// until their KV is needed, so that a head that does not draft costs one call for many tokens.
class MtpHead {
public:
    // Whether this build of libllama exports the functions that a head needs.
    static bool is_supported();

    // Throws Error if the head has state besides KV, which the cache cannot keep.
    MtpHead(const Model& model, const ContextSettings& settings, const ContextHandle& target);

    // Returns the logits after each proposal. A sequence's first proposal is its next token; later ones extend it.
    std::vector<std::span<const float>> draft(std::span<const Proposal> proposals);
    // Removes the drafts' KV. Call it before the context is used again.
    void drop_drafts();

private:
    friend class Context;

    struct Track {
        int computed = 0;
        Tokens backlog;
        std::vector<float> hidden;  // The model's hidden state before each backlog token, and after the last.
        int drafted = 0;
        std::vector<float> draft_hidden;  // The head's hidden state after the last draft.
    };

    // Queues tokens with their hidden states, which start at index `first` of the model's last batch.
    void follow(int sequence, TokenSpan tokens, int first);
    void catch_up(std::span<const int> sequences);
    void catch_up(int sequence) { catch_up({&sequence, 1}); }
    void catch_up_where_long();
    // The hidden state at the end of a sequence, which belongs in its checkpoint.
    std::span<const std::byte> pending(int sequence) const;

    // Gives the sequence the KV of the first `length` tokens of `donor`, which may be the sequence itself.
    void borrow(int sequence, int donor, int length);
    // State that was saved without a head has no bytes for these two, which only lowers the drafts' acceptance.
    void append_block(int sequence, int from, int to, std::span<const std::byte> saved);
    void resume(int sequence, int length, std::span<const std::byte> saved_pending);
    // In these two, `source` is a sequence or an extra spare.
    void hold_kv(int spare, int source, int from, int to);
    std::size_t save_kv(int source, int from, int to, std::span<std::byte> out);
    std::size_t kv_bytes(int sequence, int from, int to);

    void add(int sequence, int position, Token token, std::span<const float> hidden, bool wants_logits);
    void submit(bool needs_output);
    void settle(int sequence, int size);
    void cut(int sequence, int length);

    llama_context* target_;
    Shortcut shortcut_;
    ContextHandle handle_;
    int spare_;
    int width_;
    int vocabulary_size_;
    std::vector<Track> tracks_;
    bool has_met_gap_ = false;
};

}  // namespace reprise::engine
