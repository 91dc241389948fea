#include "cache/writeback.h"

#include <algorithm>

namespace reprise::cache {
namespace {

// In bytes, along a long prompt. That leaves half of what its rows earn for the turns that follow it.
constexpr std::size_t kKvPerCheckpoint = 2;

int last_disk_checkpoint(const Node* node) {
    while (!node->is_root() && !node->disk.checkpoint) node = node->parent;
    return node->end();
}

}  // namespace

void WritebackPolicy::pass_time(double seconds) {
    if (allowance_ < kMaxAllowance)
        allowance_ = std::min(kMaxAllowance, allowance_ + (seconds * kAllowancePerHour / 3600));
}

std::optional<Writeback> WritebackPolicy::next(const PrefixTree& tree, const Costs& costs) {
    for (const Node* node : tree.radix_tree().nodes_with_kv()) {
        if (auto writeback = node->disk.block ? weigh_checkpoint(*node, tree.shape(), costs) : weigh_block(*node))
            return writeback;
    }
    return std::nullopt;
}

// What the disk has evicted returns only after it has been used again.
bool WritebackPolicy::wants_block(const Node& node, std::size_t bytes) const {
    if (node.disk.block || !node.has_parent_on_disk()) return false;
    const Tick evicted = node.disk.block_evicted;
    return evicted == 0 || (node.last_used > evicted && static_cast<double>(bytes) <= allowance_);
}

std::optional<Writeback> WritebackPolicy::weigh_block(const Node& node) {
    const BlobRef& block = node.ram.block;
    if (!block || !block->content || !wants_block(node, block->bytes)) return std::nullopt;
    return Writeback{.node = &node,
                     .is_checkpoint = false,
                     .bytes = block->bytes,
                     .account = node.disk.block_evicted > 0 ? &allowance_ : nullptr};
}

std::optional<Writeback> WritebackPolicy::weigh_checkpoint(const Node& node, const StateShape& shape,
                                                           const Costs& costs) {
    const std::optional<Checkpoint>& checkpoint = node.ram.checkpoint;
    if (!checkpoint || node.disk.checkpoint || checkpoint->last_used <= node.disk.checkpoint_evicted)
        return std::nullopt;
    Writeback writeback{.node = &node, .is_checkpoint = true};
    for (const BlobRef& part : checkpoint->parts) {
        if (!part->content) return std::nullopt;
        writeback.bytes += part->on_disk_as.expired() ? part->bytes : 0;
    }

    const auto bytes = static_cast<double>(writeback.bytes);
    const int gap = node.end() - last_disk_checkpoint(&node);
    // While the allowance is full, wear is free. As it runs out, a checkpoint has to save the time it takes to read.
    const double scarcity = std::max(0.0, 1 - (allowance_ / kMaxAllowance));
    const double saved = weight(node) * checkpoint->reuse_probability * gap * costs.token;
    const bool pays =
        checkpoint->reuse_probability >= kLikely && saved >= scarcity * noticed(costs.reading(writeback.bytes));
    const bool is_due = shape.block.of(gap) >= kKvPerCheckpoint * writeback.bytes;
    if ((pays || is_due) && bytes <= earned_) {
        writeback.account = &earned_;
    } else if (pays && bytes <= allowance_) {
        writeback.account = &allowance_;
    } else {
        return std::nullopt;
    }
    return writeback;
}

void WritebackPolicy::charge(const Writeback& writeback) {
    const auto bytes = static_cast<double>(writeback.bytes);
    if (writeback.account != nullptr) {
        *writeback.account -= bytes;
    } else {
        earned_ += bytes;
    }
}

}  // namespace reprise::cache
