#pragma once

#include <memory>

#include "cache/placement.h"
#include "cache/prompt.h"
#include "kv/host_tier.h"

namespace reprise::kv {

// A prompt that keeps all but this many tokens of a sequence's last prompt is its next turn.
inline constexpr int kTurnSlack = 32;
// After a shorter reply, the checkpoint before it does as well as one at its end.
inline constexpr int kMinReply = 2;

// One of the engine's sequences, kept in step with its live path in the prefix tree.
//
// A sequence is leased, idle or empty. An idle one still holds the KV of its last request, and is swapped out to the
// host tier only when its cells or the sequence itself are needed. The public methods are for the holder of its lease.
class Sequence {
public:
    Sequence(int id, engine::Context& context, HostTier& host, cache::Tick& ended_leases)
        : id_(id), context_(context), host_(host), ended_leases_(ended_leases) {}

    int id() const { return id_; }
    int length() const { return context_.length(id_); }

    // While a restore waits for the disk, the sequence must stay out of engine calls.
    bool is_restoring() const { return state_.restore != nullptr; }
    // Loads what has been read. A failure empties the sequence, and the next lookup finds an earlier resume point.
    RestoreStatus continue_restore(Timeout timeout);

    // Plans the next chunk of a prefill of `tokens`, with the checkpoints to take after it.
    cache::Chunk next_chunk(TokenSpan tokens, const cache::CheckpointHints& hints, int limit) const;
    // Whether the chunk should wait, because its checkpoints find room in RAM only once a write has ended.
    bool awaits_disk(const cache::Chunk& chunk);
    // Records tokens that the engine has just computed.
    void advance(TokenSpan tokens);
    // Returns whether the checkpoint was taken.
    bool checkpoint(const cache::CheckpointHint& hint);
    // Does all that for one chunk, in an engine call of its own. The prompt's last token is left out.
    void prefill(const cache::Prompt& prompt, const cache::CheckpointHints& hints, int limit);
    // Call this before drafts are verified. Undoing many of them takes the engine's spare sequence.
    void prepare_undo(int drafts);

    // These copy state out for a slot file. The checkpoint is that at the sequence's end.
    std::vector<std::byte> copy_block(int from, int to);
    std::vector<std::byte> copy_checkpoint();
    // Makes an empty sequence restore state from outside the cache, which belongs to `tokens`.
    void begin_import(TokenSpan tokens, std::unique_ptr<Restore> restore);

    bool can_swap_out() const { return state_.tip != nullptr && host_.can_keep(state_.tip); }

    struct EndLease {
        void operator()(Sequence* sequence) const { sequence->end_lease(); }
    };

private:
    friend class KvManager;
    friend class SequenceTable;

    struct State {
        Scope scope;
        Tokens tokens;
        const cache::Node* tip = nullptr;  // Null if the sequence is empty, or its request is not cached.
        bool is_leased = false;
        bool in_conversation = false;
        bool end_unsaved = false;  // Its last state is yet to be offered as a checkpoint.
        int prompt_length = 0;
        cache::Tick last_used = 0;
        std::unique_ptr<Restore> restore;
        Tokens awaited;          // The tokens that it will hold once the restore is done.
        bool is_import = false;  // Then no request has reserved their cells.
    };

    bool is_idle() const { return state_.tip != nullptr && !state_.is_leased; }
    int shared_with(const Path& path) const { return path.shared_with({state_.scope, state_.tokens}); }
    bool is_next_turn(int common) const;
    // Whether swapping it out pays, if each of its cells slows a request by that many seconds.
    bool is_worth_clearing(double seconds_per_cell) const {
        return seconds_per_cell > 2 * host_.costs().copy(context_.shape().bytes_per_token()) && can_swap_out() &&
               !host_.is_slow_to_leave(id_, state_.tip, seconds_per_cell);
    }
    int uncheckpointed() const { return length() - cache::PrefixTree::last_checkpoint(state_.tip); }
    void end_lease();
    void offer_checkpoint(double reuse_probability);
    void leave_tree(double reuse_probability);
    void swap_out();
    void discard();

    int id_;
    engine::Context& context_;
    HostTier& host_;
    cache::Tick& ended_leases_;  // The table's count, which orders its sequences by last use.
    State state_;
};

// A request's use of a sequence. When the lease ends, the sequence becomes idle and keeps what was computed, so a
// cancelled request saves its work too. A lease must not outlive its manager.
using Lease = std::unique_ptr<Sequence, Sequence::EndLease>;

}  // namespace reprise::kv
