#include "cache/survey.h"

#include <algorithm>
#include <queue>
#include <ranges>

namespace reprise::cache {
namespace {

constexpr int kMostRuns = 2000;
constexpr int kFirstTokens = 12;

Place place_of_rows(const Node& node) {
    if (node.live > 0) return Place::live;
    if (node.ram.span) return Place::ram;
    return node.disk.span ? Place::disk : Place::nowhere;
}

Place place_of_checkpoint(const Node& node) {
    if (!node.ram.checkpoint) return node.disk.checkpoint ? Place::disk : Place::nowhere;
    const auto is_copied = [](const BlobRef& part) { return part->content != nullptr; };
    return std::ranges::all_of(node.ram.checkpoint->parts, is_copied) ? Place::ram : Place::live;
}

}  // namespace

Survey Survey::of(const Trie& trie, const Scope& scope) {
    struct Next {
        const Node* node;
        int parent;

        bool operator<(const Next& other) const { return node->last_used < other.node->last_used; }
    };
    std::priority_queue<Next> frontier;
    const auto descend = [&](const Node& node, int number) {
        for (const Node* child : std::views::values(node.children)) frontier.push({child, number});
    };
    if (const Node* root = trie.find_root(scope)) descend(*root, 0);

    Survey survey;
    while (!frontier.empty()) {
        const auto [node, parent] = frontier.top();
        frontier.pop();
        if (count(survey.runs) == kMostRuns) {
            ++survey.omitted;
        } else {
            const TokenSpan first = TokenSpan(node->tokens).first(std::min(kFirstTokens, count(node->tokens)));
            survey.runs.push_back({.parent = parent,
                                   .begin = node->start,
                                   .end = node->end(),
                                   .rows = place_of_rows(*node),
                                   .checkpoint = place_of_checkpoint(*node),
                                   .first_tokens = Tokens(first.begin(), first.end())});
        }
        descend(*node, count(survey.runs));
    }
    return survey;
}

}  // namespace reprise::cache
