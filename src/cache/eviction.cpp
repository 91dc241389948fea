#include "cache/eviction.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace reprise::cache {
namespace {

// The weight of a first request grows with its length, between these limits.
constexpr double kMinWeight = 0.05;
constexpr double kMaxFirstWeight = 0.5;
constexpr double kTokensPerWeight = 16384;
// KV on disk counts this much while its checkpoint is yet to be written.
constexpr double kAwaitedWeight = 0.5;
// KV that no resume point needs goes first. Then go copies of live KV, which can be made again.
constexpr double kUseless = -2;
constexpr double kRedundant = -1;
// A search for the next checkpoint ends after this many nodes. A system prompt may have thousands of children.
constexpr std::size_t kMaxSearch = 256;

// RAM can fall back on a checkpoint on disk, but the disk has to stand alone.
bool resumes(const Node& node, Tier tier) {
    return (tier == Tier::ram ? node.checkpoint() : node.disk.checkpoint).has_value();
}

int checkpoint_above(const Node& node, Tier tier) {
    const Node* above = node.parent;
    while (!above->is_root() && !resumes(*above, tier)) above = above->parent;
    return above->end();
}

std::optional<int> checkpoint_below(const Node& node, Tier tier) {
    std::optional<int> nearest;
    std::size_t seen = 0;
    for (std::vector<const Node*> open = {&node}; !open.empty();) {
        const Node* parent = open.back();
        open.pop_back();
        for (const Node* child : std::views::values(parent->children)) {
            if (++seen > kMaxSearch) return nearest;
            if (!child->has_kv() || (nearest && child->end() >= *nearest)) continue;
            if (resumes(*child, tier)) {
                nearest = child->end();
            } else {
                open.push_back(child);
            }
        }
    }
    return nearest;
}

// Whether other state rests on the node's block.
bool is_needed(const Node& node, Tier tier) {
    const bool kv_stays = tier == Tier::disk && (node.live > 0 || node.ram.block);
    const auto rests = [&](const Node* child) { return kv_stays ? child->disk.block != nullptr : child->has_kv(); };
    return (kv_stays ? node.disk.checkpoint : node.checkpoint()) ||
           std::ranges::any_of(std::views::values(node.children), rests);
}

double freshness(Tick last_used, Tick now) {
    const double age = 1 + (static_cast<double>(now - last_used) / kQuarteringAge);
    return 1 / (age * age);
}

// Where the disk has a copy, a byte in RAM saves only its reading, which takes as long as this many prefill tokens.
double read_in_tokens(const Costs& costs) { return costs.read / std::max(costs.token, 1e-9); }

std::optional<double> worth_of_checkpoint(const Node& node, const Appraiser& by) {
    const std::optional<Checkpoint>& checkpoint = node.in(by.tier).checkpoint;
    if (!checkpoint || checkpoint->parts.back()->pins > 0) return std::nullopt;
    const int gap = node.end() - checkpoint_above(node, by.tier);
    double bytes = 0;
    for (const BlobRef& part : checkpoint->parts)
        bytes += static_cast<double>(part->bytes) / static_cast<double>(part.use_count());

    double probability = kCertain * freshness(node.last_used, by.now);
    if (const std::optional<int> below = checkpoint_below(node, by.tier)) {
        // The more of its neighbours are gone, the more divergences it serves, so thinning stays even.
        const double served = (*below - node.end()) / kTokensPerDivergence;
        probability = ((kLeastLikely + served) * probability) +
                      (checkpoint->reuse_probability * freshness(checkpoint->last_used, by.now));
    } else if (by.tier == Tier::disk || (node.live == 0 && !node.disk.block)) {
        bytes += static_cast<double>(by.shape.block.of(gap));  // The KV before it is of no use without it.
    }
    const bool has_copy = by.tier == Tier::ram && node.disk.checkpoint;
    return weight(node) * probability * std::min<double>(gap / bytes, has_copy ? read_in_tokens(by.costs) : INFINITY);
}

std::optional<double> worth_of_block(const Node& node, const Appraiser& by) {
    const BlobRef& block = node.in(by.tier).block;
    if (!block || block->pins > 0) return std::nullopt;
    const double probability = weight(node) * freshness(node.last_used, by.now);
    const double per_byte = 1 / static_cast<double>(std::max<std::size_t>(1, by.shape.block.per_token));
    if (by.tier == Tier::ram && node.live > 0) return kRedundant;
    if (by.tier == Tier::ram && node.disk.block) return probability * std::min(per_byte, read_in_tokens(by.costs));
    if (is_needed(node, by.tier)) return std::nullopt;
    if (!by.shape.needs_checkpoints()) return probability * per_byte;
    const bool is_awaited =
        by.tier == Tier::disk && (node.live > 0 || node.checkpoint() || checkpoint_below(node, Tier::ram));
    return is_awaited ? kAwaitedWeight * probability * per_byte : kUseless;
}

}  // namespace

double weight(const Node& node) {
    return node.in_conversation ? 1 : std::clamp(node.end() / kTokensPerWeight, kMinWeight, kMaxFirstWeight);
}

std::optional<Candidate> Appraiser::appraise(const Node& node, bool is_checkpoint) const {
    const std::optional<double> worth = is_checkpoint ? worth_of_checkpoint(node, *this) : worth_of_block(node, *this);
    if (!worth) return std::nullopt;
    return Candidate{.node = &node, .tier = tier, .is_checkpoint = is_checkpoint, .worth = *worth};
}

}  // namespace reprise::cache
