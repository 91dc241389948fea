#include "cache/writeback.h"

#include <algorithm>
#include <cmath>

namespace reprise::cache {
namespace {

// Along a long prompt, a checkpoint is due after this many times its bytes of KV. That leaves a fifth of what the KV
// earns for the turns that follow, which also have the allowance.
constexpr double kKvPerCheckpoint = 1.25;
// A checkpoint is written at once if it saves a second of prefill for this many bytes.
constexpr double kBytesPerSavedSecond = 4 * WritebackPolicy::kMiB;
// So few bytes wear no disk out, and small models then lose nothing in a crash.
constexpr double kMaxUndeferred = 64 * WritebackPolicy::kMiB;
constexpr double kUndeferredPerHour = 256 * WritebackPolicy::kMiB;
// These bound what a stop has to write, and the work of a look at all deferred checkpoints.
constexpr double kMaxDeferredBytes = 1024 * WritebackPolicy::kMiB;
constexpr std::size_t kMaxDeferred = 32;
constexpr double kConsiderAllSeconds = 20;

int last_disk_checkpoint(const Node* node) {
    while (!node->is_root() && !node->disk.checkpoint) node = node->parent;
    return node->end();
}

// Whether the state that the node would write next is booked, but still only in the engine.
bool awaits_copy(const Node& node) {
    const auto is_empty = [](const BlobRef& blob) { return blob && !blob->content; };
    if (!node.disk.block) return is_empty(node.ram.block);
    return node.ram.checkpoint && std::ranges::any_of(node.ram.checkpoint->parts, is_empty);
}

}  // namespace

WritebackPolicy::WritebackPolicy(PrefixTree& tree, std::size_t ram_budget)
    : tree_(tree),
      max_deferred_bytes_(std::min(kMaxDeferredBytes, static_cast<double>(ram_budget) / 4)),
      undeferred_budget_(kMaxUndeferred) {}

void WritebackPolicy::consider(const Node& node) {
    const bool lacks_block = node.ram.block && !node.disk.block;
    const bool lacks_checkpoint = node.ram.checkpoint && !node.disk.checkpoint;
    if (!lacks_block && !lacks_checkpoint) return;
    const Tick handicap = node.in_conversation ? 0 : kQuarteringAge;
    considered_.emplace(static_cast<std::int64_t>(handicap - node.last_used), node.end(), node.id);
}

void WritebackPolicy::consider_all() {
    considered_all_at_ = now_;
    considered_.clear();
    for (const Node* node : tree_.nodes_in(Tier::ram)) consider(*node);
}

void WritebackPolicy::pass_time(double seconds) {
    const auto refill = [&](double& account, double full, double per_hour) {
        if (account < full) account = std::min(full, account + (seconds * per_hour / 3600));
    };
    refill(allowance_, kMaxAllowance, kAllowancePerHour);
    refill(undeferred_budget_, kMaxUndeferred, kUndeferredPerHour);
    now_ += seconds;
    if (now_ - considered_all_at_ > kConsiderAllSeconds) consider_all();
}

void WritebackPolicy::lift_limits() {
    allowance_ = INFINITY;
    is_stopping_ = true;
    consider_all();
}

std::optional<Writeback> WritebackPolicy::next(const Costs& costs) {
    for (auto entry = considered_.begin(); entry != considered_.end();) {
        if (const auto due = deferred_since_.size() > kMaxDeferred ? next_deferred(costs) : std::nullopt) return due;
        const Node* node = tree_.radix_tree().find(std::get<NodeId>(*entry));
        if (node != nullptr && awaits_copy(*node)) {
            ++entry;
            continue;
        }
        if (auto writeback = node != nullptr ? weigh(*node, costs) : std::nullopt) {
            if (is_stopping_ || !can_wait(*writeback)) return writeback;
            deferred_since_.try_emplace(node->id, now_);
        }
        entry = considered_.erase(entry);
    }
    return next_deferred(costs);
}

// Forgets the deferred checkpoints that are no longer worth a write. Returns the oldest of the others, if it is due.
std::optional<Writeback> WritebackPolicy::next_deferred(const Costs& costs) {
    std::optional<Writeback> oldest;
    double oldest_since = INFINITY;
    double bytes = 0;
    std::erase_if(deferred_since_, [&](const auto& entry) {
        const Node* node = tree_.radix_tree().find(entry.first);
        const std::optional<Writeback> writeback = node != nullptr ? weigh(*node, costs) : std::nullopt;
        if (!writeback) return true;
        bytes += static_cast<double>(writeback->bytes);
        if (entry.second < oldest_since) std::tie(oldest, oldest_since) = std::pair(writeback, entry.second);
        return false;
    });
    const bool is_due = now_ - oldest_since >= kMaxDeferredSeconds || bytes > max_deferred_bytes_ ||
                        deferred_since_.size() > kMaxDeferred;
    return is_due ? oldest : std::nullopt;
}

std::optional<Writeback> WritebackPolicy::next_for(const Node& node, const Costs& costs) {
    const Node* first = &node;
    while (!first->has_parent_on_disk()) first = first->parent;
    return weigh(*first, costs);
}

// What the disk has evicted returns only after it has been used again.
bool WritebackPolicy::wants_block(const Node& node, std::size_t bytes) const {
    if (node.disk.block || !node.has_parent_on_disk()) return false;
    const Tick evicted = node.disk.block_evicted;
    return evicted == 0 || (node.last_used > evicted && static_cast<double>(bytes) <= allowance_);
}

// A node's block has to be on disk before its checkpoint.
std::optional<Writeback> WritebackPolicy::weigh(const Node& node, const Costs& costs) {
    if (awaits_copy(node)) return std::nullopt;
    if (node.disk.block) return weigh_checkpoint(node, costs);
    const BlobRef& block = node.ram.block;
    if (!block || !wants_block(node, block->bytes)) return std::nullopt;
    return Writeback{
        .node = &node, .bytes = block->bytes, .account = node.disk.block_evicted > 0 ? &allowance_ : nullptr};
}

std::optional<Writeback> WritebackPolicy::weigh_checkpoint(const Node& node, const Costs& costs) {
    const std::optional<Checkpoint>& checkpoint = node.ram.checkpoint;
    if (!checkpoint || node.disk.checkpoint || checkpoint->last_used <= node.disk.checkpoint_evicted)
        return std::nullopt;
    Writeback writeback{.node = &node, .is_checkpoint = true};
    for (const BlobRef& part : checkpoint->parts) writeback.bytes += part->on_disk_as.expired() ? part->bytes : 0;

    const auto bytes = static_cast<double>(writeback.bytes);
    const int gap = node.end() - last_disk_checkpoint(&node);
    // As the allowance runs out, a checkpoint has to be expected to save the time that it takes to read.
    const double scarcity = std::max(0.0, 1 - (allowance_ / kMaxAllowance));
    const double saved = weight(node) * checkpoint->reuse_probability * gap * costs.token;
    const bool pays =
        checkpoint->reuse_probability >= kLikely && saved >= scarcity * noticed(costs.reading(writeback.bytes));
    const bool is_due = static_cast<double>(tree_.shape().block.of(gap)) >= kKvPerCheckpoint * bytes;
    writeback.saves_little = !is_due && gap * costs.token < std::min(kMaxSecondsAtRisk, bytes / kBytesPerSavedSecond);
    // A divergence that its conversation has left behind is no reason to write a checkpoint that saves little.
    if (checkpoint->last_used < node.last_used && checkpoint->lasting && can_wait(writeback)) return std::nullopt;
    if ((pays || is_due) && bytes <= earned_) {
        writeback.account = &earned_;
    } else if (pays && bytes <= allowance_) {
        writeback.account = &allowance_;
    } else {
        return std::nullopt;
    }
    return writeback;
}

bool WritebackPolicy::can_wait(const Writeback& writeback) const {
    return writeback.saves_little && static_cast<double>(writeback.bytes) > undeferred_budget_;
}

void WritebackPolicy::charge(const Writeback& writeback) {
    const auto bytes = static_cast<double>(writeback.bytes);
    if (writeback.saves_little && bytes <= undeferred_budget_) undeferred_budget_ -= bytes;
    if (writeback.account != nullptr) {
        *writeback.account -= bytes;
    } else {
        earned_ += bytes;
    }
}

std::size_t WritebackPolicy::unwritten_bytes(const Costs& costs) {
    std::size_t bytes = 0;
    for (const Node* node : tree_.nodes_in(Tier::ram)) {
        if (node->ram.block && !node->disk.block) bytes += tree_.shape().block.per_token * node->tokens.size();
        if (const auto writeback = weigh_checkpoint(*node, costs)) bytes += writeback->bytes;
    }
    return bytes;
}

}  // namespace reprise::cache
