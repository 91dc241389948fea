#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "cache/blob.h"
#include "cache/checkpoint_hints.h"
#include "types/media.h"

namespace reprise::cache {

// The cache's clock, which advances by one for each request.
using Tick = std::uint64_t;
// No two nodes ever have the same, so it can be kept after its node has gone.
using NodeId = std::uint64_t;

struct Checkpoint {
    std::vector<BlobRef> parts;  // Neighbouring checkpoints share the window KV that they have in common.
    double reuse_probability = 0;
    bool lasting = false;
    Tick last_used = 0;
};

// What one tier holds of a node.
struct TierState {
    BlobRef block;                         // It covers at least the node, whose neighbours may share it.
    std::optional<Checkpoint> checkpoint;  // It is the state at the node's end.
    // These say when the two were last evicted, or are zero.
    Tick block_evicted = 0;
    Tick checkpoint_evicted = 0;
};

// A run of tokens in the prefix tree. A root has none, and none ends inside a tile.
struct Node {
    NodeId id = 0;
    Node* parent = nullptr;
    std::map<ItemKey, Node*> children;
    int start = 0;
    Tokens tokens;

    int live = 0;  // This many engine sequences hold its KV.
    TierState ram;
    TierState disk;

    Tick last_used = 0;
    bool in_conversation = false;  // A request with history has used it, and not only one-off requests.

    int end() const { return start + count(tokens); }
    bool is_root() const { return parent == nullptr; }
    TierState& in(Tier tier) { return tier == Tier::ram ? ram : disk; }
    const TierState& in(Tier tier) const { return tier == Tier::ram ? ram : disk; }

    // These prefer RAM.
    const BlobRef& block() const { return ram.block ? ram.block : disk.block; }
    const std::optional<Checkpoint>& checkpoint() const { return ram.checkpoint ? ram.checkpoint : disk.checkpoint; }

    bool has_kv() const { return live > 0 || block() != nullptr; }
    bool has_parent_on_disk() const { return parent->is_root() || parent->disk.block != nullptr; }
    bool lost_checkpoint() const { return ram.checkpoint_evicted > 0 || disk.checkpoint_evicted > 0; }
};

// Returns the nodes from the root's child down to `tip`.
template <class N>
std::vector<N*> path_to(N* tip) {
    std::vector<N*> path;
    for (N* node = tip; !node->is_root(); node = node->parent) path.push_back(node);
    std::ranges::reverse(path);
    return path;
}

}  // namespace reprise::cache
