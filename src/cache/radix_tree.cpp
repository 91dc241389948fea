#include "cache/radix_tree.h"

#include <algorithm>
#include <ranges>

namespace reprise::cache {
namespace {

// A node also takes its entries in two maps, and a heap header for each allocation.
constexpr std::size_t kNodeOverhead = 160;

std::size_t memory_of(const Node& node) {
    return sizeof(Node) + kNodeOverhead + (node.tokens.capacity() * sizeof(Token));
}

// Leaves out all that lies below a node that is not wanted.
std::vector<Node*> breadth_first(const std::map<Scope, Node*>& roots, const auto& is_wanted) {
    std::vector<Node*> all;
    std::ranges::copy(std::views::values(roots), std::back_inserter(all));
    for (std::size_t i = 0; i < all.size(); ++i)
        std::ranges::copy_if(std::views::values(all[i]->children), std::back_inserter(all), is_wanted);
    all.erase(all.begin(), all.begin() + count(roots));
    return all;
}

}  // namespace

RadixTree::Walk RadixTree::walk(const Scope& scope, TokenSpan tokens) const {
    const Node* root = find_root(scope);
    return root == nullptr ? Walk() : walk(root, tokens);
}

const Node* RadixTree::find(NodeId id) const {
    const auto found = owned_.find(id);
    return found == owned_.end() ? nullptr : found->second.get();
}

Tokens RadixTree::last_continuation(const Scope& scope, TokenSpan tokens) const {
    const Walk found = walk(scope, tokens);
    const Node* node = found.path.empty() ? find_root(scope) : found.path.back();
    if (node == nullptr) return {};
    Tokens rest(node->tokens.begin() + (found.length - node->start), node->tokens.end());
    while (!node->children.empty()) {
        node = std::ranges::max(std::views::values(node->children), {}, &Node::last_used);
        rest.insert(rest.end(), node->tokens.begin(), node->tokens.end());
    }
    return rest;
}

RadixTree::Walk RadixTree::walk(const Node* from, TokenSpan tokens) {
    Walk walk;
    for (const Node* node = from; walk.length < count(tokens);) {
        const auto child = node->children.find(key_of_first(tokens.subspan(walk.length)));
        if (child == node->children.end()) break;
        node = walk.path.emplace_back(child->second);
        const int common = common_prefix(node->tokens, tokens.subspan(walk.length));
        walk.length += common;
        if (common < count(node->tokens)) break;
    }
    return walk;
}

Node* RadixTree::root(const Scope& scope) {
    Node*& root = roots_[scope];
    if (root == nullptr) {
        root = add_node(nullptr, {});
        scopes_[root->id] = scope;
    }
    return root;
}

const Node* RadixTree::find_root(const Scope& scope) const {
    const auto root = roots_.find(scope);
    return root == roots_.end() ? nullptr : root->second;
}

const Scope& RadixTree::scope_of(const Node* node) const {
    while (!node->is_root()) node = node->parent;
    return scopes_.at(node->id);
}

std::vector<Node*> RadixTree::nodes() const {
    return breadth_first(roots_, [](const Node*) { return true; });
}

std::vector<Node*> RadixTree::nodes_with_kv() const {
    return breadth_first(roots_, [](const Node* node) { return node->has_kv(); });
}

Node* RadixTree::insert(Node* above, TokenSpan tokens) {
    const Walk found = walk(above, tokens);
    Node* last = found.path.empty() ? above : node_ending_at(found.path.back(), above->end() + found.length);
    return found.length < count(tokens) ? add_node(last, tokens.subspan(found.length)) : last;
}

Node* RadixTree::add_node(Node* parent, TokenSpan tokens) {
    auto owner = std::make_unique<Node>();
    Node* node = owner.get();
    node->id = ++last_id_;
    owned_.emplace(node->id, std::move(owner));
    node->parent = parent;
    node->tokens.assign(tokens.begin(), tokens.end());
    if (parent != nullptr) {
        node->start = parent->end();
        parent->children[key_of_first(tokens)] = node;
    }
    return node;
}

Node* RadixTree::node_ending_at(Node* below, int position) {
    Node* lower = below;
    while (!lower->is_root() && lower->start >= position) lower = lower->parent;
    if (lower->end() == position) return lower;

    const int head = position - lower->start;
    Node* upper = add_node(lower->parent, TokenSpan(lower->tokens).first(head));
    upper->live = lower->live;
    upper->ram.block = lower->ram.block;
    upper->disk.block = lower->disk.block;
    upper->disk.block_evicted = lower->disk.block_evicted;
    upper->last_used = lower->last_used;
    upper->in_conversation = lower->in_conversation;
    lower->tokens = Tokens(lower->tokens.begin() + head, lower->tokens.end());
    lower->start = position;
    lower->parent = upper;
    upper->children[key_of_first(lower->tokens)] = lower;
    on_split_(*upper);
    return upper;
}

void RadixTree::merge_into_child(Node* node) {
    if (node->is_root() || node->checkpoint() || node->lost_checkpoint() || node->children.size() != 1) return;
    Node* child = node->children.begin()->second;
    if (child->live != node->live || child->ram.block != node->ram.block || child->disk.block != node->disk.block)
        return;

    node->tokens.insert(node->tokens.end(), child->tokens.begin(), child->tokens.end());
    child->tokens = std::move(node->tokens);
    child->start = node->start;
    child->parent = node->parent;
    child->disk.block_evicted = std::max(child->disk.block_evicted, node->disk.block_evicted);
    child->last_used = std::max(child->last_used, node->last_used);
    child->in_conversation = child->in_conversation || node->in_conversation;
    child->parent->children[key_of_first(child->tokens)] = child;
    remove(node);
}

bool RadixTree::remove(const Node* node) {
    scopes_.erase(node->id);
    return !owned_.extract(node->id).empty();
}

void RadixTree::end_live_paths() {
    for (const auto& node : std::views::values(owned_)) node->live = 0;
}

void RadixTree::forget(std::size_t memory) {
    std::vector<Node*> without_kv = nodes();
    std::erase_if(without_kv, [](const Node* node) { return node->has_kv(); });
    // The newest come first. A parent is never older than its child, and stays ahead of it.
    std::ranges::stable_sort(without_kv, std::greater{}, &Node::last_used);
    std::size_t used = 0;
    auto kept = without_kv.begin();
    for (; kept != without_kv.end(); ++kept) {
        used += memory_of(**kept);
        if (used > memory) break;
    }
    for (const Node* node : std::ranges::subrange(kept, without_kv.end()) | std::views::reverse) {
        if (!node->children.empty()) continue;
        node->parent->children.erase(key_of_first(node->tokens));
        remove(node);
    }
    std::erase_if(roots_, [this](const auto& entry) {
        const Node* root = entry.second;
        return root->live == 0 && root->children.empty() && remove(root);
    });
}

}  // namespace reprise::cache
