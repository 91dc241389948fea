#pragma once

#include <limits>
#include <memory>

#include "cache/placement.h"
#include "engine/context.h"
#include "kv/device_tier.h"
#include "kv/disk_tier.h"
#include "kv/prefetch.h"
#include "kv/restore.h"
#include "kv/settings.h"
#include "store/buffer_pool.h"

namespace reprise::kv {

// Copies state between the engine and RAM as the tree books it, and evicts to keep the RAM budget. It is private to
// kv/. A failed copy costs only that state.
//
// New state is at first only held in one of the engine's spare sequences, which copies nothing and takes no RAM. It is
// copied when the server is idle, or else when its spare or its cells are needed.
class HostTier {
public:
    HostTier(engine::Context& context, cache::CostMeter& meter, const Settings& settings);

    cache::PrefixTree& tree() { return tree_; }
    const cache::PrefixTree& tree() const { return tree_; }
    DiskTier& disk_tier() { return disk_tier_; }
    const DeviceTier& device_tier() const { return device_tier_; }
    cache::Costs costs() const { return meter_.costs(); }
    cache::Placement placement(int length) const;
    std::size_t used_bytes() const { return tree_.booked_bytes(cache::Tier::ram) - device_tier_.bytes(); }
    std::size_t budget() const { return pool_.budget(); }
    std::size_t free_bytes() const;
    std::size_t checkpoint_bytes(int length) const;
    std::size_t allocated_bytes() const { return pool_.allocated_bytes(); }
    // Whether RAM has run short since the last call.
    bool take_pressure() { return std::exchange(pressed_, false); }

    // The seconds that the longest copy takes which a request cannot overtake.
    double longest_copy() const;

    // Saves pass through the first spare, and so get the context from here.
    engine::Context& with_free_spare();
    // Copies one piece of the state that has been held since before `time`, unless RAM waits for the disk. Returns
    // whether it did.
    bool copy_piece(cache::Tick time = std::numeric_limits<cache::Tick>::max());
    // Has the spares give back cells until `cells` more fit, or they have none left.
    void reclaim_cells(int cells);
    void empty_spares();
    // After a failure, gives up all that is booked but not copied. With `keeps_kv`, held KV is copied first.
    void drop_held(bool keeps_kv);

    // In each of these, `tip` is the end of the sequence's live path. This one returns whether a checkpoint was taken.
    bool checkpoint(int sequence, const cache::Node* tip, const cache::CheckpointHint& hint);
    // Ends the path, and saves the KV that no other sequence holds. The engine's sequence stays as it is.
    void leave(int sequence, const cache::Node* tip);
    // Whether leave() would cost a request more than the sequence's cells do, at that many seconds for each.
    bool is_slow_to_leave(int sequence, const cache::Node* tip, double seconds_per_cell) const;
    // Whether leave() would not have to give up much for want of RAM.
    bool can_keep(const cache::Node* tip) const;
    // Saves one block ahead of need, if there is free RAM. Returns whether it did.
    bool save_ahead(int sequence, const cache::Node* tip);
    // Saves one block that the disk lacks; a short one only if the sequence will not grow. Returns whether it did.
    bool save_for_disk(int sequence, const cache::Node* tip, bool grows);
    // Starts the next write that the path itself lacks, from RAM or from the engine. Returns whether it did.
    bool write_path(int sequence, const cache::Node* tip);

    // These start the writes that would make room for `bytes`, or for leave() beyond `from`. They return whether the
    // caller should do other work and ask again. Otherwise there is room, or the disk is of no help.
    bool awaits_disk(std::size_t bytes);
    bool awaits_disk_to_leave(int sequence, const cache::Node* tip, int from);
    // Whether the path's unsaved KV beyond `from` is too much for RAM to take at once.
    bool outgrows_ram(const cache::Node* tip, int from) const;

    // After a failure of these, the sequence is empty and the state at fault has been dropped.
    RestoreStatus begin_restore(int sequence, Restore& restore, int donor, TokenSpan tokens);
    RestoreStatus continue_restore(int sequence, Restore& restore, Timeout timeout);

    // Takes a step in reading back the KV that has left the context. Returns whether there was any.
    bool prefetch(Timeout timeout);
    void stop_prefetch() { prefetch_.clear(); }

    // Touches the pages of a buffer for the next checkpoint. Returns whether that took any work.
    bool prepare_buffer();

private:
    template <class Copy>
    void fill(const cache::BlobRef& blob, int runs, const Copy& copy);
    bool fill_block(int sequence, const cache::BlobRef& block);
    void copy(const DeviceTier::Piece& piece);
    void copy_now(const DeviceTier::Piece& piece);
    void copy_all_in(int spare);
    int vacate_spare(int length);
    bool copy_checkpoint(int sequence, const cache::Node* tip, const cache::CheckpointHint& hint);
    void drop_scattered(int sequence, const DeviceTier::Blobs& blocks);
    cache::PrefixTree::Cut short_copies(int sequence) const;
    RestoreStatus advance(int sequence, Restore& restore, store::Disk* disk, Timeout timeout);
    template <class Step>
    RestoreStatus restore_step(int sequence, const Restore& restore, const Step& step);
    void keep_budget(const std::weak_ptr<cache::Blob>& arriving = {});
    bool is_blocked_by_writes(std::size_t bytes) const;
    bool disk_pays() const;

    engine::Context& context_;
    cache::CostMeter& meter_;
    store::BufferPool pool_;
    cache::PrefixTree tree_;
    DiskTier disk_tier_;
    DeviceTier device_tier_;
    Prefetch prefetch_;
    bool pressed_ = false;
    bool has_warned_ = false;  // Of the present stall of the disk.
};

}  // namespace reprise::kv
