#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "cache/blob_accounting.h"
#include "cache/eviction_queue.h"
#include "cache/radix_tree.h"
#include "types/state_shape.h"

namespace reprise::cache {

struct Match {
    int known = 0;           // The longest prefix that was ever computed.
    int resume = 0;          // The best resume point that leaves a token to compute.
    bool evicted = false;    // A later resume point has been evicted.
    bool slow_disk = false;  // A later resume point would take longer to read than to prefill.
};

// What brings a sequence to a resume point.
struct RestorePlan {
    struct Block {
        BlobRef block;
        int to = 0;  // The block is used from its start up to here.
    };

    int length = 0;
    int lent = 0;               // The KV of this many tokens comes from a live sequence.
    std::vector<Block> blocks;  // These hold the rest, in order.
    std::vector<BlobRef> checkpoint;

    // A block is loaded whole, so for a moment a sequence can need more cells than `length`.
    int peak_cells() const;
    // Returns the blocks, then the checkpoint's parts.
    std::vector<BlobRef> blobs() const;
};

// Every prompt that was computed, and what is left of its state in RAM and on disk. It knows no engine, and books
// bytes without touching them. Only this class changes nodes.
//
// Its invariants, which check_invariants() tests:
// - A node has KV if it is live or has a block. If a node has KV, so has its parent.
// - Only a node with KV has a checkpoint.
// - What is on disk stands alone: a node with a block or a checkpoint there has all the KV before it there.
// - A tier's eviction queue knows every node that has state in it.
//
// A node without KV keeps its tokens for a while, so that a divergence from it is still noticed. A live path runs from
// a root to a tip, which stands for it and stays valid. Other nodes may split or merge in any call.
class PrefixTree {
public:
    using Range = std::pair<int, int>;
    // Returns where a blob should end that could have all of the range.
    using Cut = std::function<int(Range)>;

    // The last use of a file that was found on disk.
    struct Use {
        Tick time = 0;
        bool in_conversation = false;
    };

    // No block gets more than `longest_block` tokens, except to finish an image tile.
    PrefixTree(const StateShape& shape, int longest_block, Ranking ranking = by_worth);

    // `observer` is called for each node whose state in RAM may have become ready to be written to disk.
    void observe_unwritten(std::function<void(const Node&)> observer) { on_unwritten_ = std::move(observer); }

    Match match(const Path& prompt, const Costs& costs) const;
    // `prefix` must end at a resume point, and `live` be the most of it that any live path holds.
    RestorePlan plan(const Path& prefix, int live) const;

    // Begins a request: makes a known prefix live, and returns its tip. With hints, the request is a new turn, and they
    // take the place of what the checkpoints on its way were taken for.
    const Node* enter(const Path& prefix, const std::optional<CheckpointHints>& hints, bool in_conversation);
    // These return the new tip. A path retreats only from KV that is kept elsewhere.
    const Node* extend(const Node* tip, TokenSpan tokens, bool in_conversation);
    const Node* retreat(const Node* tip, int length);
    // Ends a live path, and books blocks for KV that only it held. The caller fills those that survive eviction.
    std::vector<std::weak_ptr<Blob>> leave(const Node* tip, bool trusts_disk, const Cut& cut = {});
    // Ends a live path whose KV is gone.
    void abandon(const Node* tip);
    void abandon_all();

    // Returns the position of the last checkpoint on a live path, or zero.
    static int last_checkpoint(const Node* tip);
    // Makes that checkpoint a likely resume point again.
    void renew_last_checkpoint(const Node* tip);
    // Makes a live path's checkpoints beyond `position` unlikely resume points, since their reply has been replaced.
    void doubt_checkpoints_after(const Node* tip, int position);
    // Books a checkpoint in RAM on a live path. Returns the parts to fill: none if there is one already, and only one
    // unless it is cut. `bytes` is its size where the shape has only an estimate.
    std::vector<std::weak_ptr<Blob>> add_checkpoint(const Node* tip, const CheckpointHint& hint,
                                                    std::optional<std::size_t> bytes = std::nullopt,
                                                    const Cut& cut = {});
    // Returns the first KV of a live path, at most a block of it, that is neither in RAM nor on a trusted disk.
    Range first_unsaved(const Node* tip, bool trusts_disk, const Cut& cut = {}) const;
    BlobRef add_block(const Node* tip, Range range);
    // Returns the bytes of a live path from `from` on that are neither in RAM nor on disk, whoever else holds them.
    std::size_t unsaved_bytes_from(const Node* tip, int from) const;
    // These return the tokens from the first to the last that leave() would book, and the bytes that it would.
    static Range unsaved_range(const Node* tip, bool trusts_disk);
    std::size_t unsaved_bytes(const Node* tip, bool trusts_disk) const;

    // Returns what a tier should evict first, if it can evict anything.
    std::optional<Candidate> least_valuable(Tier tier, const Costs& costs);
    void evict(const Candidate& candidate);
    // Drops a node's checkpoint from RAM as if it had never been taken.
    void drop_checkpoint(NodeId node);
    void evict_down_to(std::size_t budget, Tier tier, const Costs& costs);
    // Drops blobs that could not be filled, written or loaded, and all that depends on them.
    void discard(const std::function<bool(const Blob&)>& is_lost);
    void discard(const Blob* blob);
    // Drops the state at the end of a path that no other prompt shares. Returns how many tokens that is.
    int erase(const Path& path);
    // Drops the last blocks of a known prefix from every tier, with all state that was computed after them. Nothing may
    // be live.
    void erase_from_last_block(const Path& prefix);

    // These record the file of a block in RAM that ends at `last`, and the files of a node's checkpoint.
    void add_block_copy(const Node* last, const BlobRef& file);
    void add_checkpoint_copy(const Node* node, Checkpoint files);
    // Books a block in RAM for the file that has the KV of `last`, and of the nodes before it.
    std::weak_ptr<Blob> add_block_from_file(const Node* last, std::size_t bytes);
    // These take in files that were found on disk, parents first. `book` is called only if the block adds anything.
    const Node* root(const Scope& scope) { return radix_tree_.root(scope); }
    const Node* node_ending_at(const Node* below, int position) {
        return radix_tree_.node_ending_at(writable(below), position);
    }
    const Node* adopt_block(const Node* above, TokenSpan tokens, const Use& use, const std::function<BlobRef()>& book);
    void adopt_checkpoint(const Node* node, Checkpoint files, bool in_conversation);
    // Files that another process has removed count as evicted, or the two would write and remove them in turn.
    void evict_files(const std::function<bool(const std::string&)>& is_gone);

    BlobAccounting& accounting() { return accounting_; }
    Tick tick() { return ++now_; }

    const RadixTree& radix_tree() const { return radix_tree_; }
    const StateShape& shape() const { return shape_; }
    int longest_block() const { return longest_block_; }
    // Returns the nodes that have state in a tier.
    std::vector<const Node*> nodes_in(Tier tier) { return queue(tier).members(); }
    bool can_find(const Node& node, Tier tier) const { return queues_.at(static_cast<std::size_t>(tier)).knows(node); }
    Tick now() const { return now_; }
    std::size_t booked_bytes(Tier tier) const { return accounting_.bytes(tier); }

private:
    // Callers get only constant pointers to the nodes that this tree owns.
    static Node* writable(const Node* node) { return const_cast<Node*>(node); }
    Range first_unsaved(const Node* tip, bool trusts_disk, const Cut& cut, int max_live) const;
    Node* advance(Node* tip, TokenSpan tokens, bool in_conversation);
    void note_state(const Node& node);
    EvictionQueue& queue(Tier tier) { return queues_.at(static_cast<std::size_t>(tier)); }

    StateShape shape_;
    int longest_block_;
    BlobAccounting accounting_;  // It is declared before the nodes, whose blobs report to it.
    RadixTree radix_tree_;
    std::array<EvictionQueue, 2> queues_;
    std::function<void(const Node&)> on_unwritten_ = [](const Node&) {};
    Tick forgot_at_ = 0;
    Tick now_ = 0;
};

}  // namespace reprise::cache
