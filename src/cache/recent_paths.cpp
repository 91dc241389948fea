#include "cache/recent_paths.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

namespace reprise::cache {

std::vector<Tokens> recent_paths(const RadixTree& tree, const Scope& scope, int tokens) {
    constexpr std::size_t kMostPaths = 32;
    const Node* root = tree.find_root(scope);
    if (root == nullptr) return {};
    std::vector<const Node*> leaves;
    for (std::vector<const Node*> open = {root}; !open.empty();) {
        const Node* node = open.back();
        open.pop_back();
        const std::size_t before = open.size();
        std::ranges::copy_if(std::views::values(node->children), std::back_inserter(open), &Node::has_kv);
        if (open.size() == before && node != root) leaves.push_back(node);
    }
    std::ranges::sort(leaves, std::greater{}, [](const Node* leaf) { return std::pair(leaf->last_used, leaf->id); });

    std::vector<Tokens> paths;
    std::unordered_set<NodeId> counted;
    for (const Node* leaf : leaves) {
        if (tokens <= 0 || paths.size() == kMostPaths) break;
        Tokens& path = paths.emplace_back();
        for (const Node* node : path_to(leaf)) {
            path.insert(path.end(), node->tokens.begin(), node->tokens.end());
            if (counted.insert(node->id).second) tokens -= count(node->tokens);
        }
    }
    std::ranges::reverse(paths);
    return paths;
}

}  // namespace reprise::cache
