#pragma once

#include <unordered_map>
#include <vector>

#include "base/state_shape.h"
#include "cache/node.h"

namespace reprise::cache {

struct Match {
    int known = 0;         // The longest prefix that was ever computed.
    int resume = 0;        // The last resume point that leaves a token to compute.
    bool evicted = false;  // A later resume point has been lost.
};

// What brings a sequence to a resume point.
struct Plan {
    struct Rows {
        BlobRef span;
        int to = 0;  // They begin where the span does.
    };

    int length = 0;
    int lent = 0;             // Rows taken from a live sequence.
    std::vector<Rows> spans;  // The rest, in order.
    std::vector<BlobRef> checkpoint;

    // A span is loaded whole, so for a moment a sequence can need more cells than `length`.
    int peak_cells() const;
};

// Every prompt that was computed, and what is left of its state. It knows no engine, and books bytes without touching
// them.
//
// Invariants:
// - A node has rows if it is live or has a span. If a node has rows, so has its parent.
// - Only a node with rows has a checkpoint.
// - A node without rows keeps its tokens for a while, so that a divergence from it is still noticed.
//
// A live path runs from the root to a tip, which stands for it. Other nodes may split or merge in any call.
class PrefixTree {
public:
    // No span gets more than `longest_span` tokens.
    PrefixTree(const StateShape& shape, int longest_span);
    PrefixTree(const PrefixTree&) = delete;
    PrefixTree& operator=(const PrefixTree&) = delete;

    Match match(TokenSpan prompt) const;
    // `prefix` must end at a resume point, and `live` be the most of it that any live path holds.
    Plan plan(TokenSpan prefix, int live) const;

    // Begins a request: makes a known prefix live, and returns its tip.
    Node* enter(TokenSpan prefix, const Marks& marks, bool in_conversation);
    // Returns the new tip.
    Node* extend(Node* tip, TokenSpan tokens, bool in_conversation);
    // Ends a live path, and books spans for rows that only it held. The caller fills those that survive eviction.
    std::vector<std::weak_ptr<Blob>> leave(Node* tip);
    // Ends a live path whose rows are gone.
    void abandon(Node* tip);

    // The position of the last checkpoint on a live path, or zero.
    static int last_checkpoint(const Node* tip);
    // Books a checkpoint on a live path. Returns the part to fill, or nothing if there is a checkpoint already.
    std::weak_ptr<Blob> add_checkpoint(Node* tip, const Mark& mark);
    // Books a span for the first rows of a live path that have none, if it takes at most `room` bytes.
    BlobRef add_span(Node* tip, std::size_t room);
    // The bytes that leave() would book.
    std::size_t unsaved_bytes(const Node* tip) const;

    // Drops least valuable state until the booked bytes are within `budget`.
    void evict_down_to(std::size_t budget);
    // Drops a blob that could not be filled or loaded, and all that depends on it.
    void discard(const Blob* blob);

    std::size_t booked_bytes() const { return booked_; }
    // Parents before their children, without the root.
    std::vector<Node*> nodes() const;

private:
    struct Walk {
        std::vector<Node*> path;  // The last node may match only in part.
        int length = 0;
    };

    static Walk walk(const Node* from, TokenSpan tokens);
    Node* add_node(Node* parent, TokenSpan tokens);
    Node* advance(Node* tip, TokenSpan tokens, bool in_conversation);
    Node* node_ending_at(Node* below, int position);
    void merge_into_child(Node* node);
    BlobRef book(int from, int to, std::size_t bytes);
    std::pair<int, int> first_unsaved(const Node* tip, int most_live) const;
    BlobRef book_span(Node* tip, int from, int to);
    void drop_unreachable();
    void forget_old_paths();

    StateShape shape_;
    int longest_span_;
    std::size_t booked_ = 0;  // Declared before the nodes, whose blobs subtract from it.
    std::unordered_map<const Node*, std::unique_ptr<Node>> owned_;
    Node* root_;
    Tick now_ = 0;
};

}  // namespace reprise::cache
