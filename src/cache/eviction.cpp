#include "cache/eviction.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <unordered_map>

namespace reprise::cache {
namespace {

// State that was last used this many requests ago is worth half.
constexpr double kHalvingAge = 8;
// A title or a tag is rarely continued, and must not push out a conversation.
constexpr double kOneOffWeight = 0.05;
// Any checkpoint on a path in use may be the last one before an edit.
constexpr double kLeastChance = 0.02;
// Rows that no resume point needs go first; then copies of live rows, which can be made again.
constexpr double kUseless = -2;
constexpr double kRedundant = -1;
constexpr int kNowhere = std::numeric_limits<int>::max();

struct Surroundings {
    int checkpoint_above = 0;
    int checkpoint_below = kNowhere;
};
using Survey = std::unordered_map<const Node*, Surroundings>;

Survey survey(std::span<Node* const> nodes) {
    Survey all(2 * nodes.size());
    for (const Node* node : nodes) {
        const Node* parent = node->parent;
        all[node].checkpoint_above = parent->checkpoint ? parent->end() : all[parent].checkpoint_above;
    }
    for (const Node* node : std::views::reverse(nodes)) {
        int& below = all[node->parent].checkpoint_below;
        below = std::min(below, node->checkpoint ? node->end() : all[node].checkpoint_below);
    }
    return all;
}

double freshness(Tick last_used, Tick now) { return 1 / (1 + (static_cast<double>(now - last_used) / kHalvingAge)); }

double weight(const Node& node) { return node.in_conversation ? 1 : kOneOffWeight; }

double checkpoint_value(const Node& node, const Checkpoint& checkpoint, Surroundings around, const StateShape& shape,
                        Tick now) {
    const int saved = node.end() - around.checkpoint_above;
    double bytes = 0;
    for (const BlobRef& part : checkpoint.parts)
        bytes += static_cast<double>(part->bytes) / static_cast<double>(part.use_count());

    double chance = kCertain * freshness(node.last_used, now);
    if (around.checkpoint_below != kNowhere) {
        // The more of its neighbours are gone, the more divergences it serves: thinning stays even.
        const double served = (around.checkpoint_below - node.end()) / kTokensPerDivergence;
        chance = ((kLeastChance + served) * chance) + (checkpoint.chance * freshness(checkpoint.last_used, now));
    } else if (node.live == 0) {
        bytes += static_cast<double>(shape.span.of(saved));  // These rows are of no use without it.
    }
    return weight(node) * chance * saved / bytes;
}

// Nothing if the span has to stay.
std::optional<double> span_value(const Node& node, const StateShape& shape, Tick now) {
    if (!node.span || node.span->in_use) return std::nullopt;
    if (node.live > 0) return kRedundant;
    const auto has_rows = [](const auto& child) { return child.second->has_rows(); };
    if (node.checkpoint || std::ranges::any_of(node.children, has_rows)) return std::nullopt;
    return shape.needs_checkpoints() ? kUseless : weight(node) * freshness(node.last_used, now);
}

}  // namespace

std::optional<Victim> least_valuable(std::span<Node* const> nodes, const StateShape& shape, Tick now) {
    const Survey around = shape.needs_checkpoints() ? survey(nodes) : Survey();
    std::optional<Victim> victim;
    double lowest = std::numeric_limits<double>::infinity();
    const auto consider = [&](Victim candidate, double value) {
        if (value > lowest) return;  // Of equals, the deepest goes.
        victim = candidate;
        lowest = value;
    };
    for (Node* node : nodes) {
        if (const auto value = span_value(*node, shape, now)) consider({.node = node, .is_checkpoint = false}, *value);
        if (const auto& checkpoint = node->checkpoint; checkpoint && !checkpoint->parts.back()->in_use) {
            consider({.node = node, .is_checkpoint = true},
                     checkpoint_value(*node, *checkpoint, around.at(node), shape, now));
        }
    }
    return victim;
}

}  // namespace reprise::cache
