#pragma once

#include <functional>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "cache/node.h"
#include "types/scope.h"

namespace reprise::cache {

// The shape of the prefix tree: token sequences with their common prefixes shared, under one root for each scope.
class RadixTree {
public:
    struct Walk {
        std::vector<Node*> path;  // The last node may match only in part.
        int length = 0;
    };

    // `on_split` is called with the new upper half of each node that is split.
    explicit RadixTree(std::function<void(const Node&)> on_split = [](const Node&) {})
        : on_split_(std::move(on_split)) {}

    // Returns null if the node has been merged or forgotten.
    const Node* find(NodeId id) const;
    std::size_t size() const { return owned_.size(); }
    Walk walk(const Scope& scope, TokenSpan tokens) const;
    // Returns what came after the part of `tokens` that is known, on the path that was used last.
    Tokens last_continuation(const Scope& scope, TokenSpan tokens) const;
    Node* root(const Scope& scope);
    // Returns null if the scope has no root yet.
    const Node* find_root(const Scope& scope) const;
    const Scope& scope_of(const Node* node) const;
    // These list nodes breadth first, without the roots. They walk the whole tree, so no request should need them.
    std::vector<Node*> nodes() const;
    std::vector<Node*> nodes_with_kv() const;

    // Returns the node where `tokens` end below `above`, whether they were known or not.
    Node* insert(Node* above, TokenSpan tokens);
    // Splits a node at or above `below` if need be. The lower half keeps its address, so tips stay valid.
    Node* node_ending_at(Node* below, int position);
    // Undoes a split that nothing needs any more, so that a reply is one node and not one for each token.
    void merge_into_child(Node* node);
    void end_live_paths();
    // Removes the oldest nodes without KV, until the rest take at most `memory` bytes.
    void forget(std::size_t memory);

private:
    static Walk walk(const Node* from, TokenSpan tokens);
    Node* add_node(Node* parent, TokenSpan tokens);
    bool remove(const Node* node);

    std::function<void(const Node&)> on_split_;
    NodeId last_id_ = 0;
    std::unordered_map<NodeId, std::unique_ptr<Node>> owned_;
    std::map<Scope, Node*> roots_;
    std::unordered_map<NodeId, Scope> scopes_;  // It has each root's.
};

}  // namespace reprise::cache
