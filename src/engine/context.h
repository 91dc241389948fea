#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/cell_ledger.h"
#include "engine/failures.h"
#include "engine/footprint.h"
#include "engine/heads/draft_head.h"
#include "engine/positions.h"
#include "types/drafts.h"
#include "types/media.h"
#include "types/state_shape.h"
#include "types/token.h"

namespace reprise::engine {

// The next tokens of one sequence.
struct Feed {
    int sequence = 0;
    TokenSpan tokens;
    bool wants_logits = false;  // Logits are computed either way. Must be false if a tile comes last.
    const Tiles* tiles = nullptr;
};

// Saved state that covers the positions [from, to).
struct Saved {
    int from = 0;
    int to = 0;
    std::span<const std::byte> bytes;
};

// The sequences of one libllama context, and their state. Not thread-safe.
//
// libllama accepts many calls that leave a wrong state, so this class offers only complete operations. A sequence is
// exact at its length, except during a restore and after a failed call, when it has only its full-attention KV.
class Context {
public:
    // The model must outlive it.
    Context(const Model& model, const ContextSettings& settings);

    const StateShape& shape() const { return shape_; }
    // The cells that it has now, and the most that it can have.
    int size() const;
    int limit() const { return settings_.stages.empty() ? size() : settings_.size; }
    // Returns the smallest size of which at least `cells` are usable, or else the limit.
    int size_for(int cells) const {
        const auto stage = std::ranges::upper_bound(settings_.stages, cells, {}, &ContextStage::size);
        return stage == settings_.stages.end() ? limit() : stage->size;
    }
    // Builds the context anew at such a size. It must be empty, with nothing held. If memory is short after all, it
    // keeps its size, which after a failure to grow is its limit. If even that fails, the process ends.
    void resize(int size);
    int batch_size() const;
    int micro_batch_size() const;
    int sequences() const { return spare_; }
    bool has_flash_attention() const { return flash_attention_; }
    Footprint memory_use() const { return engine::memory_use(handle_.get(), head_ ? head_->handle().get() : nullptr); }

    // Memory that the device with the state can reach directly. Null if there is no such device, or no more of it.
    std::shared_ptr<std::byte> allocate_pinned(std::size_t size) const;

    int length(int sequence) const { return ledger_.lengths()[sequence]; }
    const std::vector<int>& lengths() const { return ledger_.lengths(); }
    // The KV cells in use if the sequences were truncated to `lengths`. Keep it within usable_cells().
    int cells(std::span<const int> lengths) const { return ledger_.cells(lengths); }
    int usable_cells() const { return size() - 1; }  // Saving a KV block can take one cell.
    bool forks_share_cells() const { return forks_share_cells_; }
    // The stretches of adjacent cells among the tokens [from, to). The engine copies each by itself.
    int runs(int sequence, int from, int to) const { return ledger_.map().runs(sequence, from, to); }

    // Computes at most batch_size() text tokens, and whole tiles, and blocks until done. An ImageFailure changes
    // nothing. After any other failure, also of verify() and keep(), the KV from before the call can still be saved,
    // and clear_all() must follow.
    void decode(std::span<const Feed> feeds);
    bool has_failed() const { return has_failed_; }
    // Computes dummy tokens in sequence 0, and tolerates non-finite logits. clear_all() must follow.
    void warm_up(TokenSpan tokens);
    // The last call's logits after a feed's last token, or `before_last` tokens earlier.
    std::span<const float> logits(int feed, int before_last = 0) const;

    // The draft head, or null if the context has none. resize() replaces it.
    DraftHead* head() { return head_.get(); }
    int verify_size() const { return verify_size_; }
    Undo undo(int sequence) const;
    // Computes at most verify_size() tokens, with logits after each. With recurrent state the feeds must be equally
    // long. A feed with more drafts than Undo::free must be alone, and the first spare must be free then.
    void verify(std::span<const Feed> feeds);
    // Must follow verify(), with each of its feeds cut to the accepted tokens (one or more). Rolls back the rest.
    void keep(std::span<const Feed> kept);
    // undo_trial() rolls back all that was decoded since begin_trial(). Needs `backups`, and no draft head.
    void begin_trial(int sequence);
    void undo_trial(int sequence);

    void clear(int sequence);
    void clear_all();
    // Whether the sequence can be truncated to `length` without loading a checkpoint.
    bool can_rewind(int sequence, int length) const;
    void rewind(int sequence, int length);

    // A restore runs in steps, between which other sequences may be computed. Until it finishes the sequence has only
    // KV, which it can lend and save. Blocks, and checkpoints of several parts, need the first spare free.
    // The donor, which may be the sequence itself, lends the KV of the first `lent` of `tokens`.
    void begin_restore(int sequence, int donor, int lent, TokenSpan tokens);
    // The block's bytes may hold KV beyond `block.to`, which is ignored.
    void append_block(int sequence, const Saved& block);
    // Only a sliding window's checkpoint comes in more than one part.
    void finish_restore(int sequence, int length, std::span<const Saved> checkpoint);
    // Takes the checkpoint from a spare instead, which copies nothing and goes on holding it.
    void finish_restore_from(int sequence, int spare);
    bool can_restore_from(int sequence, int spare) const;

    // Copies the KV of [from, to) into `out`, which has shape().block.of(to - from) bytes, and returns its size. The
    // first spare must be free.
    std::size_t save_block(int sequence, int from, int to, std::span<std::byte> out);

    // For whole states, whose shape is only an estimate: the exact size of a checkpoint taken now.
    std::optional<std::size_t> measure_checkpoint(int sequence);
    // The room that save_checkpoint() needs for a checkpoint at the sequence's end.
    std::size_t room_for_checkpoint(int sequence) {
        const int end = length(sequence);
        return measure_checkpoint(sequence).value_or(shape_.checkpoint.of(end - shape_.window_start(end)));
    }
    // Copies the checkpoint at `to`, with the window's KV from `from` on, and returns its size. It needs
    // can_rewind(sequence, to), and the first spare free.
    std::size_t save_checkpoint(int sequence, int from, int to, std::span<std::byte> out);

    // A spare holds state on the device while its sequence moves on, which copies no bytes. The spares are numbered
    // from zero. Saving from any other passes through the first, which must then be free.
    int spares() const { return count(held_); }
    // This is false after a rollback, and for whole states.
    bool can_hold_checkpoint(int sequence) const { return !rolled_back_[sequence] && !shape_.whole; }
    // Holds what save_checkpoint() would copy.
    void hold_checkpoint(int spare, int sequence, int from, int to);
    // Holds what save_block() would copy. The first spare cannot do that.
    void hold_kv(int spare, int sequence, int from, int to);
    // Copies the tokens [from, to) of what a spare holds, and returns the size. The first spare gives only all of it.
    std::size_t save_held(int spare, int from, int to, std::span<std::byte> out);
    void drop_held(int spare);
    // The cells in use beyond cells(lengths()), and whether a spare is among those that take them.
    int held_cells() const {
        if (forks_share_cells_) return ledger_.map().used() - cells(lengths());
        // The window's cells run out first then, and a spare may be the last to have those of its range.
        int total = 0;
        for (const std::optional<Held>& held : held_) total += held ? held->to - held->from : 0;
        return total;
    }
    bool takes_cells(int spare) const {
        const std::optional<Held>& held = held_[spare];
        return held && held->from < held->to &&
               (!forks_share_cells_ || !ledger_.map().still_shares(held->sequence, spare_ + spare));
    }

private:
    // Where a feed's tokens lie in the last batch.
    struct BatchRange {
        int first = 0;
        int size = 0;
    };
    // What a spare holds.
    struct Held {
        int sequence = 0;
        int from = 0;
        int to = 0;
        bool is_checkpoint = false;
        std::vector<std::byte> pending;  // The draft head's part of a checkpoint.
    };
    using EncodedTiles = std::vector<std::shared_ptr<const EncodedTile>>;

    void judge_forks();
    bool rebuild(const ContextStage& stage);
    void measure_shape(const Model& model);
    void measure_whole_shape();
    void await_logits(std::span<const int> outputs);
    void compute(std::span<const Feed> feeds, bool all_logits);
    void follow(std::span<const Feed> feeds);
    void mark_failed();
    static EncodedTiles encode_tiles(const Feed& feed);
    TokenSpan prefill_tiles(const Feed& feed, const EncodedTiles& tiles);
    void prefill_tile(int sequence, TokenSpan cells, const EncodedTile& tile);
    int position(int sequence, int length) const { return positions_[sequence].at(length); }
    // seq_cp from `source`, which has the KV of `sequence`, with the range converted from lengths to positions.
    void share(int sequence, int source, int target, int from, int to) const;
    bool remove(int sequence, int from) const { return handle_.remove(sequence, position(sequence, from)); }
    Part checkpoint_part() const { return shape_.whole ? Part::all : Part::checkpoint; }
    int backup_of(int sequence) const { return has_backups_ ? spare_ + 1 + sequence : spare_; }
    void end_trial(int sequence);
    void isolate_kv(int source, int from, int to);
    void empty_first_spare() const;
    void hold(int spare, Held held);
    std::span<const std::byte> pending_at(int sequence, int to) const;
    std::size_t write_block(int source, int from, int to, std::span<std::byte> out);
    std::size_t write_checkpoint(int source, int from, int to, std::span<const std::byte> pending,
                                 std::span<std::byte> out);
    template <class Step>
    void restore_step(int sequence, const Step& step);
    std::span<const std::byte> load_checkpoint(int sequence, std::span<const Saved> parts);
    void resume(int sequence, std::span<const std::byte> pending);
    std::vector<std::byte> partial_state(int sequence);

    const Model& model_;
    ContextSettings settings_;
    ContextHandle handle_;
    std::unique_ptr<DraftHead> head_;
    int vocabulary_size_;
    int spare_;  // The engine's number for the first spare, which all saved state passes through.
    bool flash_attention_;
    bool forks_share_cells_ = true;
    bool has_backups_ = false;
    bool is_warming_up_ = false;
    bool has_failed_ = false;   // A call has failed, and clear_all() has not followed yet.
    bool is_poisoned_ = false;  // Some cell or state may hold NaN.
    int verify_size_ = 0;
    int rollback_ = 0;
    std::vector<std::optional<Held>> held_;  // One for each spare.
    StateShape shape_;
    CellLedger ledger_;
    std::vector<Positions> positions_;        // The spares' come after the sequences'.
    std::vector<bool> restoring_;             // Being restored, or left with only its KV by a failed call.
    std::vector<bool> rolled_back_;           // Rolled back, and not computed since.
    std::vector<std::optional<int>> trials_;  // Each sequence's length when its trial began.
    std::vector<BatchRange> batch_;
    std::vector<std::byte> empty_state_;    // Loading it removes a sequence's recurrent state.
    std::vector<std::byte> distant_state_;  // A token beyond the context: loading it removes the window's KV.
};

}  // namespace reprise::engine
