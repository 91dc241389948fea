#pragma once

#include <optional>
#include <utility>

#include "cache/recent_paths.h"
#include "cache/tree_snapshot.h"
#include "kv/sequence_table.h"
#include "kv/unwritten.h"

namespace reprise::kv {

// In bytes.
struct Usage {
    std::size_t ram = 0;
    std::size_t ram_allocated = 0;  // This counts the spare buffers too.
    std::size_t disk = 0;
};

// The KV cache of one engine context: its sequences, and the state that they leave in RAM and on disk. A request looks
// up its prompt, acquires a lease on a sequence that stands at the resume point, and prefills the rest through it.
//
// Only the engine thread may use the manager and its leases. The context and the meter must outlive it.
class KvManager {
public:
    KvManager(engine::Context& context, cache::CostMeter& meter, const Settings& settings);

    // Lookups change nothing.
    CacheLookup look_up(const Path& prompt) const { return table_.look_up(prompt); }
    // Returns what followed the known part of the prompt when it was last used.
    Tokens last_continuation(const Path& prompt) const {
        return host_.tree().radix_tree().last_continuation(prompt.scope, prompt.tokens);
    }
    cache::TreeSnapshot snapshot(const Scope& scope) const;
    std::vector<Tokens> recent_paths(const Scope& scope, int tokens) const {
        return cache::recent_paths(host_.tree().radix_tree(), scope, tokens);
    }
    // Returns the scopes of the calls of erase() since the last time. Copies of their text have to go too.
    std::vector<Scope> take_erased() { return std::exchange(erased_, {}); }
    Usage usage() const;
    // Prices checkpoints for a sequence of about that length.
    cache::Placement placement(int length) const { return host_.placement(length); }

    // Whether acquire() would now lose state that is on its way to the disk. The caller should then do other work, and
    // ask again with a new lookup. A disk that has stalled is not waited for.
    bool awaits_disk(const LeaseRequest& wanted) { return table_.awaits_disk(wanted); }
    // The leased sequence stands at the lookup's resume point, or is restoring, or stands at zero if the restore has
    // failed. The lease is null if there is no room, or the lookup has turned out stale.
    Lease acquire(const LeaseRequest& wanted);
    // These end a lease and free its cells at once. The first saves its state in RAM.
    static void swap_out(Lease lease);
    static void discard(Lease lease) { lease.release()->discard(); }

    bool all_leased() const;
    int free_cells() const { return table_.free_cells(); }
    // Swaps out idle sequences until `cells` more fit. Returns whether they do.
    bool make_room(int cells) { return table_.make_room(cells); }
    // Whether RAM could keep every idle sequence, except those that begin with `own`.
    bool can_swap_out_idle(const std::optional<Path>& own) const;

    // Whether the budgets could keep a context of that size through a resize().
    bool can_keep_across(int size);
    // Whether resize() would now lose state that is on its way to the disk, as for acquire().
    bool awaits_disk_to_resize();
    // Saves all that the engine has, and gives its context another size. No lease may be left.
    void resize(int size);

    // Learns of files that other servers have written or removed.
    void refresh() { host_.disk_tier().refresh(); }
    // Call this between engine calls. It writes to disk at intervals, and at once when RAM is short. While that would
    // hold up a first token, it copies nothing from the engine that can wait.
    void write_back(bool holds_up_first_token);
    // The seconds without a request after which idle work should begin.
    double pause_before_idle_work() const;
    // Does a little of the copying and writing that was put off. Returns whether there was any.
    bool do_idle_work();
    // Reads a little of the KV that has left the context back into RAM. Returns whether there was any.
    bool prefetch() { return host_.prefetch(kIdleTimeout); }
    // Sleeps a moment if a write is under way. Call it only with nothing to compute. Returns whether there was any.
    bool await_write() { return host_.disk_tier().await_write(kIdleTimeout); }
    // Returns when all that is worth keeping is on disk. The conversations that were used last are written first.
    void flush();

    // Drops what only this path has, from every tier. Returns how many tokens that is.
    int erase(const Path& path);
    // Empties the engine; no lease may be left. If an engine call has failed, the KV that only the engine holds is
    // saved first, since checkpoints and other prompts' blocks may rest on it.
    void reset_after_failure();
    // Drops the saved state at the end of a prefix, and all that was computed from it. Call it right after a reset.
    void erase_from_last_block(const Path& prefix);

    // Throws std::logic_error if the tree is inconsistent, or disagrees with the sequences. It walks the whole tree.
    void check_invariants() const;

private:
    bool checkpoint_idle_ends();
    bool step_towards_disk();

    engine::Context& context_;
    HostTier host_;
    SequenceTable table_;
    std::optional<Unwritten> unwritten_;
    double written_at_ = 0;   // When the disk last had everything, by its clock.
    bool is_written_ = true;  // Idle work has given the disk everything, and no call has followed.
    int leases_since_idle_ = 0;
    std::vector<Scope> erased_;
    bool catching_up_ = false;
};

}  // namespace reprise::kv
