// The methods of Context that bring a sequence back to an earlier state.
#include "engine/context.h"
#include "engine/runtime.h"

namespace reprise::engine {

template <class Step>
void Context::restore_step(int sequence, const Step& step) {
    try {
        step();
    } catch (...) {
        // A failed load leaves a sequence half erased.
        clear(sequence);
        if (!held_[0]) empty_first_spare();
        throw;
    }
}

void Context::begin_restore(int sequence, int donor, int lent, TokenSpan tokens) {
    restore_step(sequence, [&] {
        positions_[sequence] = Positions(tokens);
        require(lent <= length(donor), "more KV borrowed than the donor has");
        if (shape_.whole) {
            clear(sequence);  // The checkpoint will bring the KV. Until then only the length is counted.
        } else if (donor != sequence) {
            clear(sequence);
            share(sequence, donor, sequence, 0, lent);
            if (forks_share_cells_) ledger_.fork(donor, sequence, lent);
            // Unshare the window's cells, or the donor could not recycle them.
            if (shape_.window > 0 && lent > 0) handle_.load(sequence, distant_state_, Part::checkpoint);
        }
        // The recurrent state would forbid the cut. A rollback that is pending goes with it.
        if (shape_.recurrent && !shape_.whole) handle_.load(sequence, empty_state_, Part::checkpoint);
        require(shape_.whole || remove(sequence, lent), "KV that cannot be cut");
        if (head_) head_->borrow(sequence, donor, lent);
        ledger_.resize(sequence, lent);
        rolled_back_[sequence] = false;
        restoring_[sequence] = true;
    });
}

void Context::append_block(int sequence, const Saved& block) {
    restore_step(sequence, [&] {
        // libllama would accept a gap.
        require(restoring_[sequence] && block.from == length(sequence), "a gap between KV blocks");
        if (!shape_.whole) {
            require(!held_[0], "a KV block for a spare that is not free");
            const std::span<const std::byte> head_kv = handle_.load(spare_, block.bytes, Part::all);
            share(sequence, spare_, sequence, block.from, block.to);
            empty_first_spare();
            if (head_) head_->append_block(sequence, block.from, block.to, head_kv);
        }
        ledger_.resize(sequence, block.to);
    });
}

void Context::finish_restore(int sequence, int length, std::span<const Saved> checkpoint) {
    restore_step(sequence, [&] {
        require(restoring_[sequence] && length == this->length(sequence), "KV blocks that end elsewhere");
        std::span<const std::byte> pending;
        if (shape_.needs_checkpoints() && length > 0) pending = load_checkpoint(sequence, checkpoint);
        resume(sequence, pending);
    });
}

// Returns the bytes that belong to the draft head, which come with the last part.
std::span<const std::byte> Context::load_checkpoint(int sequence, std::span<const Saved> parts) {
    require(!parts.empty() && parts.front().from <= shape_.window_start(length(sequence)) &&
                parts.back().to == length(sequence),
            "a checkpoint that does not cover the position");
    // Loading the first part replaces the window that the sequence had.
    std::span<const std::byte> pending = handle_.load(sequence, parts.front().bytes, checkpoint_part());
    for (std::size_t i = 1; i < parts.size(); ++i) {
        require(parts[i].from == parts[i - 1].to, "a gap in a window");
        require(!held_[0], "a window's part for a spare that is not free");
        pending = handle_.load(spare_, parts[i].bytes, Part::checkpoint);
        share(sequence, spare_, sequence, parts[i].from, parts[i].to);
        empty_first_spare();
    }
    return pending;
}

bool Context::can_restore_from(int sequence, int spare) const {
    const std::optional<Held>& held = held_[spare];
    if (!held || !held->is_checkpoint) return false;
    if (shape_.window == 0) return true;
    // Window cells that two running sequences share could never be recycled, so only their own sequence gets them back.
    return held->sequence == sequence && held->from <= shape_.window_start(held->to) &&
           ledger_.map().still_shares(sequence, spare_ + spare);
}

void Context::finish_restore_from(int sequence, int spare) {
    restore_step(sequence, [&] {
        const std::optional<Held>& held = held_[spare];
        if (!held || !restoring_[sequence] || !can_restore_from(sequence, spare) || held->to != length(sequence))
            throw std::logic_error("a held checkpoint of another place");
        // libllama does not expect a cell to be tagged for a sequence that has it already.
        require(remove(sequence, held->from), "KV that cannot be cut");
        share(sequence, spare_ + spare, sequence, held->from, held->to);
        resume(sequence, held->pending);
    });
}

void Context::resume(int sequence, std::span<const std::byte> pending) {
    require(positions_[sequence].ends_with(length(sequence), handle_.length(sequence) - 1),
            "state from another position");
    if (head_) head_->resume(sequence, pending);
    restoring_[sequence] = false;
}

}  // namespace reprise::engine
