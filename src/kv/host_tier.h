#pragma once

#include <memory>

#include "cache/placement.h"
#include "engine/context.h"
#include "kv/disk_tier.h"
#include "kv/restore.h"
#include "kv/settings.h"
#include "store/buffer_pool.h"

namespace reprise::kv {

// Copies state between the engine and RAM as the tree books it, and evicts to keep the RAM budget. It is private to
// kv/. A failed copy costs only that state.
//
// A new checkpoint is at first only held in the engine's spare sequence, which copies nothing. It is copied to RAM when
// the spare is next needed, or the server is idle.
class HostTier {
public:
    HostTier(engine::Context& context, cache::CostMeter& meter, const Settings& settings);

    cache::PrefixTree& tree() { return tree_; }
    const cache::PrefixTree& tree() const { return tree_; }
    DiskTier& disk_tier() { return disk_tier_; }
    cache::Costs costs() const { return meter_.costs(); }
    cache::Placement placement(int length) const;
    std::size_t free_bytes() const;
    std::size_t checkpoint_bytes(int length) const;
    std::size_t allocated_bytes() const { return pool_.allocated_bytes(); }
    // Whether RAM has run short since the last call.
    bool take_pressure() { return std::exchange(pressed_, false); }

    // Every save and restore passes through the spare sequence, and so gets the context from here.
    engine::Context& with_free_spare();
    // Copies the held checkpoint to RAM. Returns whether there was one.
    bool copy_held();
    // After a failure, gives up the held checkpoint and all else that is booked but not copied.
    void drop_held();

    // In each of these, `tip` is the end of the sequence's live path. This one returns whether a checkpoint was taken.
    bool checkpoint(int sequence, const cache::Node* tip, const cache::CheckpointHint& hint);
    // Ends the path, and saves the KV that no other sequence holds. The engine's sequence stays as it is.
    void leave(int sequence, const cache::Node* tip);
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

    // Touches the pages of a buffer for the next checkpoint. Returns whether that took any work.
    bool prepare_buffer();

private:
    template <class Copy>
    void fill(const cache::BlobRef& blob, const Copy& copy);
    bool fill_block(int sequence, const cache::BlobRef& block);
    template <class Step>
    RestoreStatus restore_step(int sequence, const Restore& restore, const Step& step);
    void keep_budget();
    bool is_blocked_by_writes(std::size_t bytes) const;
    bool disk_pays() const;

    engine::Context& context_;
    cache::CostMeter& meter_;
    store::BufferPool pool_;
    cache::PrefixTree tree_;
    DiskTier disk_tier_;
    std::optional<std::weak_ptr<cache::Blob>> held_;
    bool pressed_ = false;
    bool has_warned_ = false;  // Of the present stall of the disk.
};

}  // namespace reprise::kv
