#pragma once

#include <optional>
#include <vector>

#include "cache/placement.h"
#include "cache/prompt.h"
#include "kv/host_tier.h"

namespace reprise::kv {

// Where a prompt could start.
struct CacheLookup {
    cache::Match match;       // `resume` counts live state too.
    std::optional<int> live;  // An idle sequence that can stand at match.resume with nothing loaded.
};

struct Demand {
    Path prompt;
    CacheLookup lookup;
    const cache::CheckpointHints* hints = nullptr;
    bool in_conversation = false;
    bool is_cached = true;   // Otherwise the tree never learns of it, and it must start from nothing.
    int reserved_cells = 0;  // To be left free for running requests.
    double seconds = 0;      // A guess at how long it will run.
};

// Decides which engine sequence serves which prompt, and keeps the tree's live paths in step with them.
//
// A sequence is busy from open() to close(). After that it is idle: it keeps its state until its cells or the sequence
// itself are needed, and leaves it in the tree then.
class KvManager {
public:
    KvManager(engine::Context& context, cache::CostMeter& meter, const Settings& settings);

    CacheLookup look_up(const Path& prompt) const;
    bool all_busy() const;
    // The most prompt tokens for a call that holds up `generating` replies.
    int chunk_size(int decoding) const;
    // Returns a sequence that stands at outlook.match.resume, or is loading, or stands at zero if loading failed.
    // Returns nothing if there is no room, or the outlook has turned out stale. Needs a sequence that is not busy.
    std::optional<int> open(const Demand& demand);
    bool is_loading(int sequence) const { return slots_[sequence].restore != nullptr; }
    // Loads what has come from the disk. A failure closes the sequence, and the next look_up() finds an earlier place.
    Loading load(int sequence, Timeout timeout);
    // Call after the engine has computed `tokens`.
    void advance(int sequence, TokenSpan tokens);
    // The next call for a sequence that is to reach the end of `tokens`.
    cache::Chunk next_chunk(int sequence, TokenSpan tokens, const cache::CheckpointHints& hints, int limit) const;
    // Computes about `limit` more tokens of a prompt, but not its last, in a call of their own.
    void read(int sequence, const cache::Prompt& prompt, const cache::CheckpointHints& hints, int limit);
    bool checkpoint(int sequence, const cache::CheckpointHint& hint);
    // Frees the engine's spare sequence.
    void copy_held() { host_.copy_held(); }
    // One that is still loading, or is not cached, is emptied.
    void close(int sequence);
    // Closes a sequence and frees its cells, keeping its state in RAM.
    void swap_out(int sequence);
    bool can_swap_out(int sequence) const {
        return slots_[sequence].tip != nullptr && host_.can_keep(slots_[sequence].tip);
    }
    // Empties a sequence without saving anything.
    void abandon(int sequence);
    // After a failure, empties the engine and closes every sequence. Saved state stays. If an engine call failed, the
    // rows that only the engine holds are saved first, since checkpoints and other prompts' spans may rest on them.
    void recover();
    // Whether every idle sequence could be parked, but for those that begin with `own`, if it is given.
    bool can_swap_out_idle(const std::optional<Path>& own) const;

    // Drops what only this path has, from every tier. Returns how many tokens that is.
    int erase(const Path& path);
    // Drops the saved state at the end of a prefix, and all that was computed from it. Call it after recover().
    void erase_from_last_block(const Path& prefix);

    int free_cells() const { return free_cells(context_.lengths()); }
    // Frees idle sequences until `cells` more fit. Returns whether they do.
    bool make_room(int cells);
    // Does a little of the copying that was put off. Returns whether there was any.
    bool do_idle_work();
    // For a server that is never idle: files at intervals, and at once when RAM is short.
    void write_back();
    // Returns when all that is worth keeping is on disk.
    void flush();
    DiskTier& disk_tier() { return host_.disk_tier(); }

    const cache::RadixTree& radix_tree() const { return host_.tree().radix_tree(); }
    // For a sequence of about that length.
    cache::Placement placement(int length) const;
    std::size_t cache_bytes() const { return host_.held_bytes(); }
    std::size_t booked_bytes(cache::Tier tier) const { return host_.tree().booked_bytes(tier); }

private:
    struct Slot {
        Scope scope;
        Tokens tokens;
        cache::Node* tip = nullptr;  // Null if the sequence is not cached, or is empty and not busy.
        bool busy = false;
        bool in_conversation = false;
        bool end_unsaved = false;  // Its last state is yet to be offered as a checkpoint.
        int prompt_length = 0;
        cache::Tick last_used = 0;
        std::unique_ptr<Restore> restore;  // While it waits for the disk.
        Tokens awaited;                    // Its tokens when that is done.

        bool idle() const { return tip != nullptr && !busy; }
        int shared_with(const Path& path) const { return path.shared_with({scope, tokens}); }
    };

    struct Seat {
        int sequence = 0;
        int donor = 0;
        int cells = 0;  // Those needed beyond what the donor lends.
        bool clears_idle = false;
    };

    bool is_next_turn(int sequence, int common) const;
    std::pair<int, int> best_donor(const Path& prefix) const;
    template <class Predicate>
    std::optional<int> oldest_free(const Predicate& eligible) const;
    std::optional<Seat> find_seat(const Demand& demand, int donor, const cache::RestorePlan& plan) const;
    int free_cells(const std::vector<int>& lengths) const;
    bool fits(int cells, const std::vector<int>& lengths) const { return cells <= free_cells(lengths); }
    bool is_crowded(const Demand& demand) const;
    void clear_for(const Seat& seat, int lent);
    bool rewind(int sequence, int length, cache::Node* tip);
    void offer_checkpoint(int sequence, double reuse_probability);
    void leave(int sequence, double reuse_probability);
    void release(int sequence);
    int last_checkpoint(int sequence) const { return cache::PrefixTree::last_checkpoint(slots_[sequence].tip); }
    bool save_ends();
    bool file();

    engine::Context& context_;
    cache::CostMeter& meter_;
    HostTier host_;
    std::vector<Slot> slots_;
    cache::Tick closed_ = 0;
    double written_at_ = 0;  // When the disk last had everything, by its clock.
    bool catching_up_ = false;
};

}  // namespace reprise::kv
