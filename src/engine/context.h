#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/cell_ledger.h"
#include "engine/failures.h"
#include "engine/mtp_head.h"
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
    bool wants_logits = false;  // Whether the caller will read them; they are computed anyway. Not after a tile.
    const Tiles* tiles = nullptr;
};

// Saved state that covers the positions [from, to).
struct Saved {
    int from = 0;
    int to = 0;
    std::span<const std::byte> bytes;
};

// The sequences of one context, and their state. One thread at a time may use it.
//
// libllama accepts many calls that leave a wrong state. This class offers only whole operations: positions are its
// own, and a sequence is exact at its length, or has only rows: while it is being restored, and after a failed call.
class Context {
public:
    Context(const Model& model, const ContextSettings& settings);

    const StateShape& shape() const { return shape_; }
    int size() const;
    int batch_size() const;
    int micro_batch_size() const;
    int sequences() const { return spare_; }
    bool has_flash_attention() const { return flash_attention_; }

    int length(int sequence) const { return ledger_.lengths()[sequence]; }
    const std::vector<int>& lengths() const { return ledger_.lengths(); }
    // The cells in use if the sequences were cut down to `lengths`. Keep it within usable_cells().
    int cells(std::span<const int> lengths) const { return ledger_.cells(lengths); }
    int usable_cells() const { return size() - 1; }  // Saving a span can take one.
    bool forks_share_cells() const { return forks_share_cells_; }

    // Takes at most batch_size() tokens of text, and whole tiles, and returns when they are computed. An ImageFailure
    // changes nothing. After any other failure, of verify() and keep() too, the rows from before the call can still be
    // saved, and clear_all() must follow.
    void decode(std::span<const Feed> feeds);
    bool has_failed() const { return has_failed_; }
    // Computes made-up tokens in sequence 0, and does not judge their logits. clear_all() must follow.
    void warm_up(TokenSpan tokens);
    // The logits after the last token of a feed of the last call, or after the one that many before it.
    std::span<const float> logits(int feed, int before_last = 0) const;

    // Null without one.
    MtpHead* head() { return head_ ? &*head_ : nullptr; }
    int verify_size() const { return verify_size_; }
    Undo undo(int sequence) const;
    // Computes at most verify_size() tokens, with logits after each. With recurrent state the feeds must be equally
    // long. One with more drafts than are free to undo must be alone, and nothing may be held then.
    void verify(std::span<const Feed> feeds);
    // Must follow verify(), with the same feeds, each cut to one token or more. Takes back the rest.
    void keep(std::span<const Feed> kept);
    // Takes back all that is decoded between these two. For a context with backups and no head.
    void begin_trial(int sequence);
    void undo_trial(int sequence);

    void clear(int sequence);
    void clear_all();
    // Whether the live state also holds the state at an earlier length.
    bool can_rewind(int sequence, int length) const;
    void rewind(int sequence, int length);

    // A restore, in steps between which other sequences may be computed. Until its end the sequence has only rows, and
    // can lend and save them. Nothing may be held during a step.
    // The donor, which may be the sequence itself, lends the first `lent` rows of `tokens`.
    void begin_restore(int sequence, int donor, int lent, TokenSpan tokens);
    // The span may hold more rows than its `to` admits.
    void append_block(int sequence, const Saved& block);
    // Only window rows come in more than one part.
    void finish_restore(int sequence, int length, std::span<const Saved> checkpoint);

    // Copies the rows [from, to) into `out`, which has shape().span.of(to - from) bytes, and returns their size.
    // Nothing may be held.
    std::size_t save_block(int sequence, int from, int to, std::span<std::byte> out);

    // The size of the checkpoint that hold_checkpoint() would set aside now, if the shape has only an estimate.
    std::optional<std::size_t> measure_checkpoint(int sequence);
    // Sets aside the checkpoint at `to`, with the window rows from `from` on, while the sequence moves on.
    // It copies nothing. Needs can_rewind(sequence, to), and that nothing is held.
    void hold_checkpoint(int sequence, int from, int to);
    // False after a rollback and for whole states, which cannot be shared: save it before anything else.
    bool held_can_wait() const { return held_ == spare_; }
    // Copies the held checkpoint, lets go of it, and returns its size.
    std::size_t save_held(std::span<std::byte> out);
    void drop_held();

private:
    // A feed in the last batch.
    struct BatchRange {
        int first = 0;
        int size = 0;
    };
    using EncodedTiles = std::vector<std::shared_ptr<const EncodedTile>>;

    void measure_shape(const Model& model);
    void measure_whole_shape();
    void await_logits(std::span<const int> outputs);
    void compute(std::span<const Feed> feeds, bool all_logits);
    void follow(std::span<const Feed> feeds);
    void give_up();
    static EncodedTiles encode_tiles(const Feed& feed);
    TokenSpan read_tiles(const Feed& feed, const EncodedTiles& tiles);
    void read_tile(int sequence, TokenSpan cells, const EncodedTile& tile);
    int position(int sequence, int length) const { return positions_[sequence].at(length); }
    // The engine's own, by the lengths of `sequence`, whose rows `source` has.
    void share(int sequence, int source, int target, int from, int to) const;
    bool remove(int sequence, int from) const { return handle_.remove(sequence, position(sequence, from)); }
    Part checkpoint_part() const { return shape_.whole ? Part::all : Part::checkpoint; }
    int backup_of(int sequence) const { return has_backups_ ? spare_ + 1 + sequence : spare_; }
    void end_trial(int sequence);
    void isolate_kv(int sequence, int from, int to);
    template <class Step>
    void restore_step(int sequence, const Step& step);
    std::span<const std::byte> load_checkpoint(int sequence, std::span<const Saved> parts);
    std::vector<std::byte> partial_state(int sequence);

    ContextHandle handle_;
    std::optional<MtpHead> head_;
    int vocabulary_size_;
    int spare_;  // The extra sequence that all saved state passes through.
    bool flash_attention_;
    bool forks_share_cells_ = true;
    bool has_backups_ = false;
    bool is_warming_up_ = false;
    bool has_failed_ = false;   // A call has, and clear_all() has not followed yet.
    bool is_poisoned_ = false;  // Some cell or state may hold NaN.
    int verify_size_ = 0;
    int rollback_ = 0;
    std::optional<int> held_;  // The sequence that has the held checkpoint.
    std::vector<std::byte> held_pending_;
    StateShape shape_;
    CellLedger ledger_;
    std::vector<Positions> positions_;
    std::vector<bool> restoring_;             // Or left with only its rows by a failed call.
    std::vector<bool> rolled_back_;           // And not computed since.
    std::vector<std::optional<int>> trials_;  // The lengths at which they began.
    std::vector<BatchRange> batch_;
    std::vector<std::byte> empty_state_;    // Loading it removes a sequence's recurrent state.
    std::vector<std::byte> distant_state_;  // One token beyond the context: loading it removes the window rows.
};

}  // namespace reprise::engine
