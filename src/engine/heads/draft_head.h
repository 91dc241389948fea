#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "engine/context_handle.h"
#include "types/drafts.h"
#include "types/state_shape.h"
#include "types/token.h"

namespace reprise::engine {

// A small network that drafts from the model's hidden states. It has the same sequences as the Context that owns it,
// which tells it of every change to them.
class DraftHead {
public:
    using Rows = std::vector<std::span<const float>>;

    // Whether this build of libllama exports the functions that a head needs.
    static bool is_supported();
    // Creates the head that the model has loaded. Throws Error, also if the cache cannot keep the head's state.
    static std::unique_ptr<DraftHead> make(const Model& model, const ContextSettings& settings,
                                           const ContextHandle& target);

    DraftHead() = default;
    DraftHead(const DraftHead&) = delete;
    DraftHead& operator=(const DraftHead&) = delete;
    virtual ~DraftHead() = default;

    // This is false while the head lacks the hidden state of the sequence's last token.
    virtual bool can_draft(int /*sequence*/) const { return true; }
    // Returns the logits after each proposal, which are valid until the next call. A sequence's first proposal is its
    // next token, and later ones extend it. A row is empty where the head cannot see that far.
    virtual Rows draft(std::span<const Proposal> proposals) = 0;
    // Forgets the proposals. Call it before the context is used again.
    virtual void drop_drafts() = 0;

protected:
    virtual const ContextHandle& handle() const = 0;
    // Gives the sequence the state of the first `length` tokens of `donor`, which may be the sequence itself.
    virtual void borrow(int sequence, int donor, int length) = 0;

    // The hidden state that `context` has computed for a token of its last batch.
    static std::span<const float> hidden_row(llama_context* context, int index);
    static void add_with_hidden(const ContextHandle& handle, int sequence, int position, Token token,
                                std::span<const float> hidden, bool wants_logits);

private:
    friend class Context;

    // Takes the hidden states of new tokens, which start at index `first` of the model's last batch.
    virtual void follow(int sequence, TokenSpan tokens, int first) = 0;
    // Does work that was put off, where much of it has piled up.
    virtual void catch_up_where_long() {}
    // Zeroes the head's own KV cache.
    virtual void wipe() {}

    // In these two, `saved` is what followed the model's own bytes. It is ignored if this head did not save it, which
    // only lowers the drafts' acceptance.
    virtual void append_block(int sequence, int from, int to, std::span<const std::byte> saved) = 0;
    virtual void resume(int /*sequence*/, std::span<const std::byte> /*saved*/) {}

    // The head's part of a checkpoint at the sequence's end.
    virtual std::span<const std::byte> pending(int /*sequence*/) const { return {}; }
    // An upper bound for the head's part of a KV block. The sequence must have two tokens.
    virtual StateShape::Size measure_kv(int /*sequence*/) { return {}; }
    // In these two, `source` is a sequence or an extra spare.
    virtual std::size_t save_kv(int /*source*/, int /*from*/, int /*to*/, std::span<std::byte> /*out*/) { return 0; }
    virtual void hold_kv(int /*spare*/, int /*source*/, int /*from*/, int /*to*/) {}
    virtual void drop_held(int /*spare*/) {}
};

}  // namespace reprise::engine
