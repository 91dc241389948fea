// The methods of HostTier that bring state back: into a sequence, and from the disk into RAM ahead of that.
#include <spdlog/spdlog.h>

#include <algorithm>

#include "kv/host_state.h"
#include "kv/host_tier.h"

namespace reprise::kv {

RestoreStatus HostTier::begin_restore(int sequence, Restore& restore, int donor, TokenSpan tokens) {
    return restore_step(sequence, restore, [&] {
        context_.begin_restore(sequence, donor, restore.plan().lent, tokens);
        // A lost file then shows in a later step, after which the request can look for another resume point.
        return restore.reads_disk() ? RestoreStatus::waiting : advance(sequence, restore, nullptr, Timeout(0));
    });
}

RestoreStatus HostTier::continue_restore(int sequence, Restore& restore, Timeout timeout) {
    return restore_step(sequence, restore, [&] { return advance(sequence, restore, disk_tier_.disk(), timeout); });
}

// Held state passes through RAM, except for a checkpoint that the sequence can take from its spare.
RestoreStatus HostTier::advance(int sequence, Restore& restore, store::Disk* disk, Timeout timeout) {
    const cache::RestorePlan& plan = restore.plan();
    const auto bring = [&](const cache::BlobRef& blob) {
        if (const std::optional<DeviceTier::Piece> piece = device_tier_.piece_of(*blob)) copy(*piece);
    };
    reclaim_cells(plan.peak_cells() - context_.length(sequence));
    if (!plan.blocks.empty()) copy_all_in(0);
    for (const cache::RestorePlan::Block& each : plan.blocks) bring(each.block);
    const std::optional<int> spare =
        plan.checkpoint.empty() ? std::nullopt : device_tier_.spare_for(sequence, *plan.checkpoint.back());
    if (!spare) {
        std::ranges::for_each(plan.checkpoint, bring);
        if (plan.checkpoint.size() > 1) copy_all_in(0);
    }
    return restore.advance(context_, sequence, {.disk = disk, .spare = spare}, meter_, timeout);
}

template <class Step>
RestoreStatus HostTier::restore_step(int sequence, const Restore& restore, const Step& step) {
    try {
        const RestoreStatus status = step();
        if (status != RestoreStatus::failed) return status;
    } catch (const std::exception& error) {
        spdlog::warn("the state at token {} is dropped: {}", restore.plan().length, error.what());
    }
    tree_.discard(restore.suspect());
    context_.clear(sequence);
    return RestoreStatus::failed;
}

bool HostTier::prefetch(Timeout timeout) {
    if (!prefetch_.has_work()) return false;
    const std::optional<Prefetch::Arrival> arrival = prefetch_.advance(timeout);
    if (!arrival) return true;
    const std::shared_ptr<store::Buffer>& state = arrival->loaded.state;
    if (!state) {
        tree_.discard(arrival->node->disk.block.get());
        return true;
    }
    const std::weak_ptr<cache::Blob> block = tree_.add_block_from_file(arrival->node, state->bytes().size());
    keep_budget();
    if (const cache::BlobRef kept = block.lock(); kept && pool_.has_room(kept->bytes)) {
        kept->content = std::make_shared<HostState>(HostState{pool_.adopt(state), state->bytes()});
        return true;
    }
    // RAM has better things to keep, and what follows in the queue is worth no more.
    if (!block.expired()) tree_.discard(block.lock().get());
    prefetch_.clear();
    return true;
}

}  // namespace reprise::kv
