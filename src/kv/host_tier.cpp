#include "kv/host_tier.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/stopwatch.h"
#include "kv/host_state.h"

namespace reprise::kv {
namespace {

// A window leaves an extra spare in pieces of this size, which a new request can overtake.
constexpr std::size_t kWindowPiece = std::size_t{128} << 20U;
// Scattered cells may add this many seconds to the copy of a block, unless it has no more than the fewest tokens.
constexpr double kScatteringSeconds = 0.05;
constexpr int kFewestBlockTokens = 16;
// New tokens come to lie above held KV, where they slow every call as idle cells do. So no more than this is held.
constexpr int kMostHeldWithFlashAttention = 8192;
constexpr int kMostHeldWithout = 512;

// A block is the unit of eviction, and of the idle work that a new request may have to wait for.
int longest_block(const StateShape& shape, std::size_t budget) {
    const std::size_t bytes = std::min(std::size_t{32} << 20U, budget / 16);
    return static_cast<int>(std::clamp<std::size_t>(bytes / std::max<std::size_t>(1, shape.block.per_token), 64, 4096));
}

store::PinnedAllocator pinned_allocator(const engine::Context& context, const cache::CostMeter& meter) {
    if (!meter.pinning_pays()) return nullptr;
    return [&context](std::size_t size) { return context.allocate_pinned(size); };
}

int most_held(const engine::Context& context) {
    return context.has_flash_attention() ? kMostHeldWithFlashAttention : kMostHeldWithout;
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
      pool_(settings.ram_bytes, pinned_allocator(context, meter)),
      tree_(context.shape(), longest_block(context.shape(), settings.ram_bytes), settings.ranking),
      disk_tier_(settings, tree_, meter, context.limit() - 1),
      device_tier_(context, tree_),
      prefetch_(tree_, settings.disk) {}

cache::Placement HostTier::placement(int length) const {
    return {context_.shape().at_length(length), costs(), context_.micro_batch_size(), device_tier_.vacancies()};
}

std::size_t HostTier::checkpoint_bytes(int length) const {
    return context_.shape().at_length(length).whole_checkpoint_bytes();
}

std::size_t HostTier::free_bytes() const { return pool_.budget() - std::min(pool_.budget(), used_bytes()); }

double HostTier::longest_copy() const {
    const StateShape& shape = context_.shape();
    const std::size_t checkpoint = checkpoint_bytes(std::ranges::max(context_.lengths()));
    const bool is_cut = !shape.recurrent && device_tier_.has_extra_spares();
    return costs().copy(
        std::max(is_cut ? std::min(checkpoint, kWindowPiece) : checkpoint, shape.block.of(tree_.longest_block())));
}

bool HostTier::disk_pays() const {
    const cache::Costs costs = meter_.costs();
    return costs.reading(context_.shape().block.per_token) <= costs.token;
}

// Makes room also for a held blob that is about to be copied, unless that is itself evicted.
void HostTier::keep_budget(const std::weak_ptr<cache::Blob>& arriving) {
    disk_tier_.collect();
    while (used_bytes() + (arriving.expired() ? 0 : arriving.lock()->bytes) > pool_.budget()) {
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
    const std::size_t kv = tree_.unsaved_bytes_from(tip, from);
    if (device_tier_.vacancies() > 1 && kv <= context_.shape().block.of(most_held(context_))) return false;
    return awaits_disk(kv + (tip->checkpoint() ? 0 : checkpoint_bytes(tip->end())));
}

// `copy` fills a buffer and returns the bytes it used.
template <class Copy>
void HostTier::fill(const cache::BlobRef& blob, int runs, const Copy& copy) {
    try {
        const Stopwatch watch;
        // Only held state that a restore needs can find no room. It then lies outside the budget, as a file would.
        const auto buffer =
            pool_.has_room(blob->bytes) ? pool_.take(blob->bytes) : std::make_shared<store::Buffer>(blob->bytes);
        blob->content = std::make_shared<HostState>(HostState{buffer, buffer->bytes().first(copy(buffer->bytes()))});
        meter_.record_copy(blob->bytes, runs, watch.seconds());
    } catch (const std::exception& error) {
        spdlog::warn("the state of tokens {} to {} is not kept: {}", blob->from, blob->to, error.what());
        tree_.discard(blob.get());
    }
}

// The first spare must have been freed before the block was booked, since that may evict.
bool HostTier::fill_block(int sequence, const cache::BlobRef& block) {
    fill(block, context_.runs(sequence, block->from, block->to),
         [&](std::span<std::byte> out) { return context_.save_block(sequence, block->from, block->to, out); });
    return block->content != nullptr;
}

void HostTier::copy(const DeviceTier::Piece& piece) {
    // The first spare has a single piece at most, and the others need it free.
    device_tier_.sweep();
    if (const auto first = device_tier_.piece_in(0); first && piece.spare > 0) copy_now(*first);
    copy_now(piece);
}

void HostTier::copy_now(const DeviceTier::Piece& piece) {
    keep_budget(piece.blob);
    if (const cache::BlobRef blob = piece.blob.lock()) {
        if (blob->bytes > free_bytes() && blob->pins == 0) {
            tree_.discard(blob.get());
        } else {
            fill(blob, piece.runs,
                 [&](std::span<std::byte> out) { return context_.save_held(piece.spare, blob->from, blob->to, out); });
        }
        // A restore may still refer to a blob that the tree has dropped.
        if (!blob->content) device_tier_.forget(*blob);
    }
    device_tier_.sweep();
}

void HostTier::copy_all_in(int spare) {
    while (const std::optional<DeviceTier::Piece> piece = device_tier_.piece_in(spare)) copy(*piece);
    device_tier_.sweep();
}

engine::Context& HostTier::with_free_spare() {
    copy_all_in(0);
    return context_;
}

bool HostTier::copy_piece(cache::Tick time) {
    const std::optional<DeviceTier::Piece> piece = device_tier_.next_piece(time);
    if (!piece) return false;
    const std::size_t bytes = piece->blob.lock()->bytes;
    if (awaits_disk(bytes)) return false;
    copy(*piece);
    return true;
}

void HostTier::reclaim_cells(int cells) {
    while (context_.cells(context_.lengths()) + context_.held_cells() + cells > context_.usable_cells()) {
        const std::optional<int> spare = device_tier_.spare_with_cells();
        if (!spare) return;
        copy_all_in(*spare);
        device_tier_.release(*spare);
    }
}

void HostTier::empty_spares() {
    for (int spare = 0; spare < context_.spares(); ++spare) {
        copy_all_in(spare);
        device_tier_.release(spare);
    }
}

// Returns a free spare for a checkpoint. An extra one is better, since the first is needed for every copy.
int HostTier::vacate_spare(int length) {
    if (const std::optional<int> extra = device_tier_.vacate_extra(placement(length))) return *extra;
    if (!device_tier_.vacate_first(placement(length))) copy_all_in(0);
    return 0;
}

bool HostTier::checkpoint(int sequence, const cache::Node* tip, const cache::CheckpointHint& hint) {
    const StateShape& shape = context_.shape();
    if (!shape.needs_checkpoints() || hint.position == 0 || !context_.can_rewind(sequence, hint.position)) return false;
    const cache::Node& last = node_at(tip, hint.position - 1);
    if (last.end() == hint.position && last.ram.checkpoint) return false;
    if (!context_.can_hold_checkpoint(sequence)) return copy_checkpoint(sequence, tip, hint);

    const int spare = vacate_spare(hint.position);
    const auto in_pieces = [&](cache::PrefixTree::Range range) {
        const bool is_cut = spare > 0 && !shape.recurrent;
        return is_cut ? range.first + static_cast<int>(kWindowPiece / shape.checkpoint.per_token) : range.second;
    };
    const DeviceTier::Blobs parts = tree_.add_checkpoint(tip, hint, std::nullopt, in_pieces);
    const cache::Node& node = *tree_.node_ending_at(tip, hint.position);
    // What RAM could never take is not held either. With no budget, the self-check has forbidden all restores.
    if (shape.checkpoint.of(hint.position - parts.front().lock()->from) > pool_.budget()) {
        tree_.evict({.node = &node, .is_checkpoint = true});
        return false;
    }
    device_tier_.hold_checkpoint(spare, sequence, node, parts);
    return true;
}

bool HostTier::copy_checkpoint(int sequence, const cache::Node* tip, const cache::CheckpointHint& hint) {
    const DeviceTier::Blobs parts = tree_.add_checkpoint(tip, hint, context_.measure_checkpoint(sequence));
    keep_budget();
    const cache::BlobRef part = parts.front().lock();
    if (!part) return false;
    fill(part, 1,
         [&](std::span<std::byte> out) { return context_.save_checkpoint(sequence, part->from, part->to, out); });
    return part->content != nullptr;
}

// Ends a block early where its cells are scattered, as those of replies that were decoded side by side are.
cache::PrefixTree::Cut HostTier::short_copies(int sequence) const {
    return [this, sequence](cache::PrefixTree::Range range) {
        auto [from, to] = range;
        while (to - from >= 2 * kFewestBlockTokens &&
               costs().scattering(context_.runs(sequence, from, to)) > kScatteringSeconds)
            to -= (to - from) / 2;
        return to;
    };
}

void HostTier::leave(int sequence, const cache::Node* tip) {
    const std::size_t bytes = tree_.unsaved_bytes(tip, disk_pays());
    const auto [from, to] = cache::PrefixTree::unsaved_range(tip, disk_pays());
    const bool is_scattered = costs().scattering(context_.runs(sequence, from, to)) > kScatteringSeconds;
    const bool may_hold = from < to && !context_.has_failed() && bytes <= pool_.budget() &&
                          (to - from <= most_held(context_) || is_scattered);
    const std::optional<int> spare = may_hold ? device_tier_.vacate_extra(placement(to)) : std::nullopt;
    if (!spare && from < to) copy_all_in(0);

    if (disk_pays()) prefetch_.add(tip);
    const DeviceTier::Blobs blocks = tree_.leave(tip, disk_pays(), short_copies(sequence));
    if (blocks.empty()) return;
    if (spare) {
        device_tier_.hold_blocks(*spare, sequence, blocks);
        return;
    }
    drop_scattered(sequence, blocks);
    keep_budget();
    for (const auto& block : blocks) {
        if (const cache::BlobRef kept = block.lock()) fill_block(sequence, kept);
    }
}

// Drops the last blocks, as far as their scattered cells take longer to copy than their tokens to prefill.
void HostTier::drop_scattered(int sequence, const DeviceTier::Blobs& blocks) {
    double loss = 0;
    double greatest = 0;
    cache::BlobRef first_dropped;
    for (const auto& each : std::views::reverse(blocks)) {
        const cache::BlobRef block = each.lock();
        loss += costs().scattering(context_.runs(sequence, block->from, block->to)) -
                ((block->to - block->from) * costs().token);
        if (loss > std::max(greatest, kScatteringSeconds)) std::tie(greatest, first_dropped) = std::pair(loss, block);
    }
    if (first_dropped) tree_.discard(first_dropped.get());
}

bool HostTier::is_slow_to_leave(int sequence, const cache::Node* tip, double seconds_per_cell) const {
    const auto [from, to] = cache::PrefixTree::unsaved_range(tip, disk_pays());
    // With extra spares there is room to keep all copies off a request's way.
    if (device_tier_.has_extra_spares()) return from < to;
    return costs().scattering(context_.runs(sequence, from, to)) > (to - from) * seconds_per_cell;
}

void HostTier::drop_held(bool keeps_kv) {
    device_tier_.release_checkpoints();
    tree_.discard([&](const cache::Blob& blob) {
        return !blob.on_disk() && !blob.content && !(keeps_kv && device_tier_.piece_of(blob));
    });
    empty_spares();
}

bool HostTier::can_keep(const cache::Node* tip) const {
    return tree_.unsaved_bytes(tip, disk_pays()) + checkpoint_bytes(tip->end()) <=
           std::max(free_bytes(), pool_.budget() / 2);
}

bool HostTier::save_ahead(int sequence, const cache::Node* tip) {
    if (device_tier_.piece_in(0)) return false;
    device_tier_.sweep();
    const auto [from, to] = tree_.first_unsaved(tip, false, short_copies(sequence));
    return from < to && context_.shape().block.of(to - from) <= free_bytes() &&
           fill_block(sequence, tree_.add_block(tip, {from, to}));
}

bool HostTier::save_for_disk(int sequence, const cache::Node* tip, bool grows) {
    if (!disk_tier_.is_ready()) return false;
    const auto [from, to] = tree_.first_unsaved(tip, true, short_copies(sequence));
    const std::size_t bytes = context_.shape().block.of(to - from);
    const bool too_short = grows && to == tip->end() && to - from < tree_.longest_block();
    if (from == to || too_short || bytes > pool_.budget()) return false;
    if (!disk_tier_.policy().wants_block(node_at(tip, from), bytes)) return false;
    if (is_blocked_by_writes(bytes)) return false;

    // That copy may evict, so the block is chosen anew.
    if (const std::optional<DeviceTier::Piece> piece = device_tier_.piece_in(0)) {
        copy(*piece);
        return true;
    }
    device_tier_.sweep();
    const cache::BlobRef block = tree_.add_block(tip, {from, to});
    const cache::Pin pin(block);
    keep_budget();
    if (used_bytes() > pool_.budget()) {
        tree_.discard(block.get());
        return false;
    }
    if (!fill_block(sequence, block)) return false;
    // The write pins the block. As a mere copy of live KV it would be the next victim, and be copied again.
    disk_tier_.write_now(node_at(tip, from));
    return true;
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
