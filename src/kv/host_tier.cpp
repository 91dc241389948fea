#include "kv/host_tier.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "base/stopwatch.h"
#include "kv/host_state.h"

namespace reprise::kv {
namespace {

// A block is the unit of eviction, and of the idle work that a new request may have to wait for.
int longest_block(const StateShape& shape, std::size_t budget) {
    const std::size_t bytes = std::min(std::size_t{32} << 20U, budget / 16);
    return static_cast<int>(std::clamp<std::size_t>(bytes / std::max<std::size_t>(1, shape.block.per_token), 64, 4096));
}

// Whether a victim should be written to disk rather than lost.
bool is_expensive(const cache::Candidate& victim) {
    if (!victim.is_last_copy() || victim.worth <= 0) return false;
    const auto& checkpoint = victim.node->ram.checkpoint;
    if (!victim.is_checkpoint) return victim.node->ram.block->content != nullptr;
    return checkpoint && checkpoint->reuse_probability >= cache::kLikely && checkpoint->parts.back()->content;
}

const cache::Node& node_at(const cache::Node* tip, int position) {
    while (tip->start > position) tip = tip->parent;
    return *tip;
}

}  // namespace

HostTier::HostTier(engine::Context& context, cache::CostMeter& meter, const Settings& settings)
    : context_(context),
      meter_(meter),
      pool_(settings.ram_bytes),
      tree_(context.shape(), longest_block(context.shape(), settings.ram_bytes), settings.ranking),
      disk_tier_(settings, tree_, meter, context.usable_cells()) {}

cache::Placement HostTier::placement(int length) const {
    return {context_.shape().at_length(length), costs(), context_.micro_batch_size()};
}

std::size_t HostTier::checkpoint_bytes(int length) const {
    return context_.shape().at_length(length).whole_checkpoint_bytes();
}

std::size_t HostTier::free_bytes() const {
    return pool_.budget() - std::min(pool_.budget(), tree_.booked_bytes(cache::Tier::ram));
}

bool HostTier::disk_pays() const {
    const cache::Costs costs = meter_.costs();
    return costs.reading(context_.shape().block.per_token) <= costs.token;
}

void HostTier::keep_budget() {
    disk_tier_.collect();
    while (tree_.booked_bytes(cache::Tier::ram) > pool_.budget()) {
        pressed_ = true;
        const std::optional<cache::Candidate> victim = tree_.least_valuable(cache::Tier::ram, meter_.costs());
        if (!victim) return;
        if (is_expensive(*victim) && disk_tier_.write_now(*victim->node)) continue;
        if (!disk_tier_.is_stalled()) {
            has_warned_ = false;
        } else if (victim->is_last_copy() && !std::exchange(has_warned_, true)) {
            spdlog::warn("the disk does not finish a write: until it does, KV cache that RAM cannot hold is dropped");
        }
        tree_.evict(*victim);
    }
}

// Whether writes pin so much of the RAM that `bytes` more would evict valuable state, or not fit at all.
bool HostTier::is_blocked_by_writes(std::size_t bytes) const {
    return bytes > free_bytes() && disk_tier_.is_writing() && disk_tier_.bytes_in_flight() + bytes > pool_.budget() / 4;
}

bool HostTier::awaits_disk(std::size_t bytes) {
    if (disk_tier_.disk() == nullptr || bytes <= free_bytes() || bytes > pool_.budget()) return false;
    copy_held();
    while (disk_tier_.write_next()) {
    }
    return is_blocked_by_writes(bytes);
}

bool HostTier::outgrows_ram(const cache::Node* tip, int from) const {
    return disk_pays() && tree_.unsaved_bytes_from(tip, from) > std::max(free_bytes(), pool_.budget() / 4);
}

bool HostTier::write_path(int sequence, const cache::Node* tip) {
    disk_tier_.collect();
    return !tip->is_root() && disk_tier_.is_ready() &&
           (disk_tier_.write_now(*tip) || save_for_disk(sequence, tip, false));
}

bool HostTier::awaits_disk_to_leave(int sequence, const cache::Node* tip, int from) {
    if (disk_tier_.disk() == nullptr) return false;
    // KV that would crowd RAM passes through it to the disk, a block at a time.
    if (outgrows_ram(tip, from) && (write_path(sequence, tip) || disk_tier_.is_writing())) return true;
    const bool has_checkpoint = tip->checkpoint().has_value();
    return awaits_disk(tree_.unsaved_bytes_from(tip, from) + (has_checkpoint ? 0 : checkpoint_bytes(tip->end())));
}

// `copy` fills a buffer and returns the bytes it used.
template <class Copy>
void HostTier::fill(const cache::BlobRef& blob, const Copy& copy) {
    try {
        const Stopwatch watch;
        const auto buffer = pool_.take(blob->bytes);
        blob->content = std::make_shared<HostState>(HostState{buffer, buffer->bytes().first(copy(buffer->bytes()))});
        meter_.record_copy(blob->bytes, watch.seconds());
    } catch (const std::exception& error) {
        spdlog::warn("the state of tokens {} to {} is not kept: {}", blob->from, blob->to, error.what());
        tree_.discard(blob.get());
    }
}

bool HostTier::fill_block(int sequence, const cache::BlobRef& block) {
    engine::Context& context = with_free_spare();
    fill(block, [&](std::span<std::byte> out) { return context.save_block(sequence, block->from, block->to, out); });
    return block->content != nullptr;
}

bool HostTier::checkpoint(int sequence, const cache::Node* tip, const cache::CheckpointHint& hint) {
    if (!context_.shape().needs_checkpoints() || !context_.can_rewind(sequence, hint.position)) return false;
    copy_held();
    const std::weak_ptr<cache::Blob> part = tree_.add_checkpoint(tip, hint, context_.measure_checkpoint(sequence));
    keep_budget();
    const cache::BlobRef kept = part.lock();
    if (!kept) return false;
    context_.hold_checkpoint(sequence, kept->from, kept->to);
    held_ = part;
    if (!context_.held_can_wait()) copy_held();
    return true;
}

engine::Context& HostTier::with_free_spare() {
    copy_held();
    return context_;
}

bool HostTier::copy_held() {
    const auto held = std::exchange(held_, std::nullopt);
    if (!held) return false;
    if (const cache::BlobRef part = held->lock()) {
        fill(part, [&](std::span<std::byte> out) { return context_.save_held(out); });
    }
    context_.drop_held();
    return true;
}

void HostTier::leave(int sequence, const cache::Node* tip) {
    copy_held();
    const auto blocks = tree_.leave(tip, disk_pays());
    keep_budget();
    for (const auto& block : blocks) {
        if (const cache::BlobRef kept = block.lock()) fill_block(sequence, kept);
    }
}

void HostTier::drop_held() {
    held_.reset();
    context_.drop_held();
    tree_.discard([](const cache::Blob& blob) { return !blob.on_disk() && !blob.content; });
}

bool HostTier::can_keep(const cache::Node* tip) const {
    return tree_.unsaved_bytes(tip, disk_pays()) + checkpoint_bytes(tip->end()) <=
           std::max(free_bytes(), pool_.budget() / 2);
}

bool HostTier::save_ahead(int sequence, const cache::Node* tip) {
    const auto [from, to] = tree_.first_unsaved(tip, false);
    return from < to && context_.shape().block.of(to - from) <= free_bytes() &&
           fill_block(sequence, tree_.add_block(tip, {from, to}));
}

bool HostTier::save_for_disk(int sequence, const cache::Node* tip, bool grows) {
    if (!disk_tier_.is_ready()) return false;
    const auto [from, to] = tree_.first_unsaved(tip, true);
    const std::size_t bytes = context_.shape().block.of(to - from);
    const bool too_short = grows && to == tip->end() && to - from < tree_.longest_block();
    if (from == to || too_short || bytes > pool_.budget()) return false;
    if (!disk_tier_.policy().wants_block(node_at(tip, from), bytes)) return false;
    if (is_blocked_by_writes(bytes)) return false;

    copy_held();
    const cache::BlobRef block = tree_.add_block(tip, {from, to});
    const cache::Pin pin(block);
    keep_budget();
    if (tree_.booked_bytes(cache::Tier::ram) > pool_.budget()) {
        tree_.discard(block.get());
        return false;
    }
    if (!fill_block(sequence, block)) return false;
    // The write pins the block. As a mere copy of live KV it would be the next victim, and be copied again.
    disk_tier_.write_now(node_at(tip, from));
    return true;
}

RestoreStatus HostTier::begin_restore(int sequence, Restore& restore, int donor, TokenSpan tokens) {
    return restore_step(sequence, restore, [&](engine::Context& context) {
        context.begin_restore(sequence, donor, restore.plan().lent, tokens);
        // A lost file then shows in a later step, after which the request can look for another resume point.
        return restore.reads_disk() ? RestoreStatus::waiting
                                    : restore.advance(context, sequence, nullptr, meter_, Timeout(0));
    });
}

RestoreStatus HostTier::continue_restore(int sequence, Restore& restore, Timeout timeout) {
    return restore_step(sequence, restore, [&](engine::Context& context) {
        return restore.advance(context, sequence, disk_tier_.disk(), meter_, timeout);
    });
}

template <class Step>
RestoreStatus HostTier::restore_step(int sequence, const Restore& restore, const Step& step) {
    engine::Context& context = with_free_spare();
    try {
        const RestoreStatus status = step(context);
        if (status != RestoreStatus::failed) return status;
    } catch (const std::exception& error) {
        spdlog::warn("the state at token {} is dropped: {}", restore.plan().length, error.what());
    }
    tree_.discard(restore.suspect());
    context_.clear(sequence);
    return RestoreStatus::failed;
}

bool HostTier::prepare_buffer() {
    const StateShape& shape = context_.shape();
    try {
        return shape.recurrent && !shape.whole && pool_.prepare(shape.whole_checkpoint_bytes());
    } catch (const std::bad_alloc&) {
        return false;
    }
}

}  // namespace reprise::kv
