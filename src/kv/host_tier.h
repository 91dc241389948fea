#pragma once

#include <memory>

#include "cache/cost_meter.h"
#include "cache/prefix_tree.h"
#include "engine/context.h"
#include "kv/disk_tier.h"
#include "kv/restore.h"
#include "kv/settings.h"
#include "store/buffer_pool.h"

namespace reprise::kv {

// Moves state between the engine and RAM as the tree books it, and keeps it within the budget.
//
// A checkpoint is at first only held in the engine, and copied when the spare sequence is next needed or the server is
// idle. A failed copy costs only that state.
class HostTier {
public:
    HostTier(engine::Context& context, cache::CostMeter& meter, const Settings& settings);

    cache::PrefixTree& tree() { return tree_; }
    const cache::PrefixTree& tree() const { return tree_; }
    DiskTier& disk_tier() { return disk_tier_; }
    std::size_t held_bytes() const { return pool_.held_bytes(); }
    // Whether RAM has run short since the last call.
    bool take_pressure() { return std::exchange(pressed_, false); }

    // In each of these, `tip` is the tree's path for `sequence`.
    // Returns whether a checkpoint was taken.
    bool checkpoint(int sequence, cache::Node* tip, const cache::CheckpointHint& hint);
    // Ends the path, saving the rows that no other sequence holds. The engine's sequence stays as it is.
    void leave(int sequence, cache::Node* tip);
    // After a failure, gives up the held checkpoint and all else that is booked but not copied.
    void drop_held();
    // Whether leave() would not have to give up much for want of memory.
    bool can_keep(const cache::Node* tip) const;
    // Saves one span ahead of need, if there is free memory. Returns whether it did.
    bool save_ahead(int sequence, cache::Node* tip);
    // Saves one span that the disk is waiting for; a short one only if no more rows are to come. Returns whether it
    // did.
    bool save_for_disk(int sequence, cache::Node* tip, bool grows);

    struct Beginning {
        int donor = 0;
        TokenSpan tokens;
    };
    // With a beginning, this is the first step. On failure the sequence is empty, and the state at fault has been
    // dropped.
    Loading load(int sequence, Restore& restore, std::optional<Beginning> beginning, Timeout timeout);

    // These return whether there was anything to do.
    bool copy_held();
    bool prepare_buffer();

private:
    template <class Copy>
    void fill(const cache::BlobRef& blob, const Copy& copy);
    bool fill_block(int sequence, const cache::BlobRef& block);
    void keep_budget();
    bool disk_pays() const;
    std::size_t free_bytes() const;

    engine::Context& context_;
    cache::CostMeter& meter_;
    store::BufferPool pool_;
    cache::PrefixTree tree_;
    DiskTier disk_tier_;
    std::optional<std::weak_ptr<cache::Blob>> held_;
    bool pressed_ = false;
};

}  // namespace reprise::kv
