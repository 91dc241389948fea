#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "cache/blob_accounting.h"
#include "cache/eviction.h"
#include "cache/radix_tree.h"
#include "types/state_shape.h"

namespace reprise::cache {

struct Match {
    int known = 0;           // The longest prefix that was ever computed.
    int resume = 0;          // The best resume point that leaves a token to compute.
    bool evicted = false;    // A later resume point has been lost.
    bool slow_disk = false;  // A later one would take longer to read than to compute.
};

// What brings a sequence to a resume point.
struct RestorePlan {
    struct Block {
        BlobRef block;
        int to = 0;  // They begin where the span does.
    };

    int length = 0;
    int lent = 0;               // Rows taken from a live sequence.
    std::vector<Block> blocks;  // The rest, in order.
    std::vector<BlobRef> checkpoint;

    // A span is loaded whole, so for a moment a sequence can need more cells than `length`.
    int peak_cells() const;
    // The spans, then the checkpoint's parts.
    std::vector<BlobRef> blobs() const;
};

// Every prompt that was computed, and what is left of its state in RAM and on disk. It knows no engine, and books
// bytes without touching them.
//
// Invariants:
// - A node has rows if it is live or has a span. If a node has rows, so has its parent.
// - Only a node with rows has a checkpoint.
// - What is on disk stands alone: a node with a span or a checkpoint there has all its rows there.
// - A node without rows keeps its tokens for a while, so that a divergence from it is still noticed.
//
// A live path runs from a root to a tip, which stands for it. Other nodes may split or merge in any call.
class PrefixTree {
public:
    using Range = std::pair<int, int>;

    // No span gets more than `longest_span` tokens, except to finish a tile.
    PrefixTree(const StateShape& shape, int longest_block, Ranking ranking = by_worth)
        : shape_(shape), longest_block_(longest_block), ranking_(ranking) {}

    Match match(const Path& prompt, const Costs& costs) const;
    // `prefix` must end at a resume point, and `live` be the most of it that any live path holds.
    RestorePlan plan(const Path& prefix, int live) const;

    // Begins a request: makes a known prefix live, and returns its tip.
    Node* enter(const Path& prefix, const CheckpointHints& hints, bool in_conversation);
    // These return the new tip. A path retreats only from rows that are kept elsewhere.
    Node* extend(Node* tip, TokenSpan tokens, bool in_conversation);
    Node* retreat(Node* tip, int length);
    // Ends a live path, and books spans for rows that only it held. The caller fills those that survive eviction.
    std::vector<std::weak_ptr<Blob>> leave(Node* tip, bool trusts_disk);
    // Ends a live path whose rows are gone.
    void abandon(Node* tip);
    void abandon_all();

    // The position of the last checkpoint on a live path, or zero.
    static int last_checkpoint(const Node* tip);
    // Books a checkpoint in RAM on a live path. Returns the part to fill, or nothing if there is one already.
    // `bytes` is its size where the shape has only an estimate.
    std::weak_ptr<Blob> add_checkpoint(Node* tip, const CheckpointHint& hint,
                                       std::optional<std::size_t> bytes = std::nullopt);
    // The first rows of a live path, at most a span of them, that are neither in RAM nor on a disk that is trusted.
    Range first_unsaved(const Node* tip, bool trusts_disk) const;
    BlobRef add_block(Node* tip, Range rows);
    // The bytes that leave() would book.
    std::size_t unsaved_bytes(const Node* tip, bool trusts_disk) const;

    // What a tier should drop first, if it can drop anything.
    std::optional<Candidate> least_valuable(Tier tier, const Costs& costs) const;
    void evict(const Candidate& candidate) const;
    void evict_down_to(std::size_t budget, Tier tier, const Costs& costs);
    // Drops blobs that could not be filled, written or loaded, and all that depends on them.
    void discard(const std::function<bool(const Blob&)>& is_lost);
    void discard(const Blob* blob);
    // Drops the state at the end of a path that no other prompt shares. Returns how many tokens that is.
    int erase(const Path& path);
    // Drops the last spans of a known prefix from every tier, with all state that was computed after them. Nothing may
    // be live.
    void erase_from_last_block(const Path& prefix);

    // For those who put state on disk, or find it there. They keep the invariants.
    RadixTree& radix_tree() { return radix_tree_; }
    BlobAccounting& accounting() { return accounting_; }
    Tick tick() { return ++now_; }

    const RadixTree& radix_tree() const { return radix_tree_; }
    const StateShape& shape() const { return shape_; }
    int longest_block() const { return longest_block_; }
    Tick now() const { return now_; }
    std::size_t booked_bytes(Tier tier) const { return accounting_.bytes(tier); }

private:
    Range first_unsaved(const Node* tip, bool trusts_disk, int max_live) const;
    Node* advance(Node* tip, TokenSpan tokens, bool in_conversation);
    void drop_unreachable();

    StateShape shape_;
    int longest_block_;
    Ranking ranking_;
    BlobAccounting accounting_;  // Declared before the nodes, whose blobs report to it.
    RadixTree radix_tree_;
    Tick now_ = 0;
};

}  // namespace reprise::cache
