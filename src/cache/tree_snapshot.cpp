#include "cache/tree_snapshot.h"

#include <algorithm>
#include <queue>
#include <ranges>

namespace reprise::cache {
namespace {

constexpr int kMaxRuns = 2000;

Location location_of_kv(const Node& node) {
    if (node.live > 0) return Location::live;
    if (node.ram.block) return Location::ram;
    return node.disk.block ? Location::disk : Location::nowhere;
}

Location location_of_checkpoint(const Node& node) {
    if (!node.ram.checkpoint) return node.disk.checkpoint ? Location::disk : Location::nowhere;
    const auto is_copied = [](const BlobRef& part) { return part->content != nullptr; };
    return std::ranges::all_of(node.ram.checkpoint->parts, is_copied) ? Location::ram : Location::live;
}

}  // namespace

TreeSnapshot TreeSnapshot::of(const RadixTree& radix_tree, const Scope& scope) {
    struct Next {
        const Node* node;
        int parent;

        bool operator<(const Next& other) const { return node->last_used < other.node->last_used; }
    };
    std::priority_queue<Next> frontier;
    const auto descend = [&](const Node& node, int number) {
        for (const Node* child : std::views::values(node.children)) frontier.push({child, number});
    };
    if (const Node* root = radix_tree.find_root(scope)) descend(*root, 0);

    TreeSnapshot snapshot;
    while (!frontier.empty()) {
        const auto [node, parent] = frontier.top();
        frontier.pop();
        if (count(snapshot.runs) == kMaxRuns) {
            ++snapshot.omitted;
        } else {
            snapshot.runs.push_back({.parent = parent,
                                     .begin = node->start,
                                     .end = node->end(),
                                     .kv = location_of_kv(*node),
                                     .checkpoint = location_of_checkpoint(*node),
                                     .tokens = node->tokens});
        }
        descend(*node, count(snapshot.runs));
    }
    return snapshot;
}

}  // namespace reprise::cache
