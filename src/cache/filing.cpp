#include "cache/filing.h"

#include <algorithm>

namespace reprise::cache {
namespace {

// In bytes, along a long prompt. That leaves half of what its rows earn for the turns that follow it.
constexpr std::size_t kRowsPerCheckpoint = 2;

int last_filed_checkpoint(const Node* node) {
    while (!node->is_root() && !node->disk.checkpoint) node = node->parent;
    return node->end();
}

}  // namespace

void FilingPolicy::pass_time(double seconds) {
    if (allowance_ < kMostAllowance)
        allowance_ = std::min(kMostAllowance, allowance_ + (seconds * kAllowancePerHour / 3600));
}

std::optional<Filing> FilingPolicy::next(PrefixTree& tree, const Costs& costs) {
    for (Node* node : tree.trie().nodes_with_rows()) {
        if (auto filing = node->disk.span ? weigh_checkpoint(*node, tree.shape(), costs) : weigh_span(*node))
            return filing;
    }
    return std::nullopt;
}

// What the disk has evicted returns only after it has been used again.
bool FilingPolicy::wants_rows(const Node& node, std::size_t bytes) const {
    if (node.disk.span || !node.has_filed_parent()) return false;
    const Tick evicted = node.disk.span_evicted;
    return evicted == 0 || (node.last_used > evicted && static_cast<double>(bytes) <= allowance_);
}

std::optional<Filing> FilingPolicy::weigh_span(Node& node) {
    const BlobRef& span = node.ram.span;
    if (!span || !span->content || !wants_rows(node, span->bytes)) return std::nullopt;
    return Filing{.node = &node,
                  .is_checkpoint = false,
                  .bytes = span->bytes,
                  .account = node.disk.span_evicted > 0 ? &allowance_ : nullptr};
}

std::optional<Filing> FilingPolicy::weigh_checkpoint(Node& node, const StateShape& shape, const Costs& costs) {
    const std::optional<Checkpoint>& checkpoint = node.ram.checkpoint;
    if (!checkpoint || node.disk.checkpoint || checkpoint->last_used <= node.disk.checkpoint_evicted)
        return std::nullopt;
    Filing filing{.node = &node, .is_checkpoint = true};
    for (const BlobRef& part : checkpoint->parts) {
        if (!part->content) return std::nullopt;
        filing.bytes += part->filed.expired() ? part->bytes : 0;
    }

    const auto bytes = static_cast<double>(filing.bytes);
    const int gap = node.end() - last_filed_checkpoint(&node);
    // While the allowance is full, wear is free. As it runs out, a checkpoint has to save the time it takes to read.
    const double scarcity = std::max(0.0, 1 - (allowance_ / kMostAllowance));
    const double saved = weight(node) * checkpoint->chance * gap * costs.token;
    const bool pays = checkpoint->chance >= kLikely && saved >= scarcity * noticed(costs.reading(filing.bytes));
    const bool is_due = shape.span.of(gap) >= kRowsPerCheckpoint * filing.bytes;
    if ((pays || is_due) && bytes <= earned_) {
        filing.account = &earned_;
    } else if (pays && bytes <= allowance_) {
        filing.account = &allowance_;
    } else {
        return std::nullopt;
    }
    return filing;
}

void FilingPolicy::charge(const Filing& filing) {
    const auto bytes = static_cast<double>(filing.bytes);
    if (filing.account != nullptr) {
        *filing.account -= bytes;
    } else {
        earned_ += bytes;
    }
}

}  // namespace reprise::cache
