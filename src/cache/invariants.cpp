#include "cache/invariants.h"

#include <stdexcept>
#include <unordered_map>
#include <unordered_set>

namespace reprise::cache {
namespace {

void expect(bool holds, const Node& node, const char* rule) {
    if (!holds) throw std::logic_error(std::string(rule) + ", but not at token " + std::to_string(node.end()));
}

// Returns the bytes of the node's blobs that are not among `blobs` yet.
std::size_t check_tier(const Node& node, Tier tier, const StateShape& shape, std::unordered_set<const Blob*>& blobs) {
    std::size_t bytes = 0;
    const TierState& state = node.in(tier);
    const auto note = [&](const BlobRef& blob) {
        expect(blob->on_disk() == (tier == Tier::disk), node, "a blob is in its own tier");
        if (blobs.insert(blob.get()).second) bytes += blob->bytes;
    };
    if (state.block) {
        note(state.block);
        expect(state.block->from <= node.start && state.block->to >= node.end(), node, "a block covers its node");
    }
    if (!state.checkpoint) return bytes;
    int end = state.checkpoint->parts.at(0)->from;
    expect(end <= shape.window_start(node.end()), node, "a checkpoint covers its window");
    for (const BlobRef& part : state.checkpoint->parts) {
        note(part);
        expect(std::exchange(end, part->to) == part->from, node, "a checkpoint's parts join");
    }
    expect(end == node.end(), node, "a checkpoint ends with its node");
    return bytes;
}

}  // namespace

void check_invariants(const PrefixTree& tree, std::span<const Node* const> tips) {
    std::unordered_map<const Node*, int> live;
    for (const Node* tip : tips) {
        for (const Node* node : path_to(tip)) ++live[node];
    }
    const std::vector<Node*> nodes = tree.radix_tree().nodes();
    for (const Node* node : nodes) {
        const Node& parent = *node->parent;
        expect(!node->tokens.empty() && node->start == parent.end(), *node, "a node continues its parent");
        expect(parent.children.at(key_of_first(node->tokens)) == node, *node, "a parent knows its child");
        expect(node->live == (live.contains(node) ? live[node] : 0), *node, "a node counts the live paths through it");
        expect(!node->has_kv() || parent.is_root() || parent.has_kv(), *node, "KV rests on its parent's");
        expect(!node->checkpoint() || node->has_kv(), *node, "a checkpoint rests on KV");
        expect(!node->disk.block || node->has_parent_on_disk(), *node, "KV on disk rests on KV there");
        expect(!node->disk.checkpoint || node->disk.block, *node, "a checkpoint on disk rests on KV there");
    }
    for (const Tier tier : {Tier::ram, Tier::disk}) {
        std::unordered_set<const Blob*> blobs;
        std::size_t bytes = 0;
        for (const Node* node : nodes) {
            bytes += check_tier(*node, tier, tree.shape(), blobs);
            const bool has_state = node->in(tier).block || node->in(tier).checkpoint;
            expect(!has_state || tree.can_find(*node, tier), *node, "eviction can find all state");
        }
        // A restore or a write may still hold blobs that the tree has dropped.
        if (bytes > tree.booked_bytes(tier)) throw std::logic_error("a tier holds more bytes than are booked");
    }
}

}  // namespace reprise::cache
