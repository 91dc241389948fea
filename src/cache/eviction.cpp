#include "cache/eviction.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <ranges>

namespace reprise::cache {
namespace {

// State that was last used this many requests ago is worth a quarter. Worth falls with the square of age, or finished
// conversations would crowd out the checkpoints of those that go on.
constexpr double kQuarteringAge = 20;
// The weight of a first request grows with its length, between these limits.
constexpr double kMinWeight = 0.05;
constexpr double kMaxFirstWeight = 0.5;
constexpr double kTokensPerWeight = 16384;
// Any checkpoint on a path in use may be the last one before an edit.
constexpr double kMinChance = 0.02;
// Rows on disk whose checkpoint is yet to be written.
constexpr double kAwaitedWeight = 0.5;
// Rows that no resume point needs go first; then copies of live rows, which can be made again.
constexpr double kUseless = -2;
constexpr double kRedundant = -1;
constexpr int kNowhere = std::numeric_limits<int>::max();

// The positions of the nearest checkpoints that would stand in for a node's own.
struct Surroundings {
    int above = 0;
    int below = kNowhere;
    bool awaited = false;  // There is a checkpoint in any tier, here or below.
};

class Appraiser {
public:
    Appraiser(Tier tier, const StateShape& shape, const Costs& costs, Tick now)
        : tier_(tier), shape_(shape), costs_(costs), now_(now) {}

    // `nodes` is in breadth-first order, so a node's children follow those of the nodes before it.
    std::vector<Surroundings> surroundings(std::span<Node* const> nodes) const {
        std::vector<Surroundings> all(nodes.size());
        std::vector<int> parents(nodes.size(), -1);
        for (int i = 0, parent = 0; i < count(nodes); ++i) {
            if (nodes[i]->parent->is_root()) continue;
            while (nodes[parent] != nodes[i]->parent) ++parent;
            parents[i] = parent;
            all[i].above = resumes(*nodes[parent]) ? nodes[parent]->end() : all[parent].above;
        }
        for (int i = count(nodes); i-- > 0;) {
            all[i].awaited = all[i].awaited || nodes[i]->checkpoint();
            if (parents[i] < 0) continue;
            Surroundings& parent = all[parents[i]];
            parent.below = std::min(parent.below, resumes(*nodes[i]) ? nodes[i]->end() : all[i].below);
            parent.awaited = parent.awaited || all[i].awaited;
        }
        return all;
    }

    // These return nothing for state that has to stay.
    std::optional<double> checkpoint(const Node& node, Surroundings around) const {
        const std::optional<Checkpoint>& checkpoint = node.in(tier_).checkpoint;
        if (!checkpoint || checkpoint->parts.back()->pins > 0) return std::nullopt;
        const int gap = node.end() - around.above;
        double bytes = 0;
        for (const BlobRef& part : checkpoint->parts)
            bytes += static_cast<double>(part->bytes) / static_cast<double>(part.use_count());

        double reuse_probability = kCertain * freshness(node.last_used);
        if (around.below != kNowhere) {
            // The more of its neighbours are gone, the more divergences it serves: thinning stays even.
            const double served = (around.below - node.end()) / kTokensPerDivergence;
            reuse_probability = ((kMinChance + served) * reuse_probability) +
                                (checkpoint->reuse_probability * freshness(checkpoint->last_used));
        } else if (tier_ == Tier::disk || (node.live == 0 && !node.disk.block)) {
            bytes += static_cast<double>(shape_.block.of(gap));  // These rows are of no use without it.
        }
        const bool has_copy = tier_ == Tier::ram && node.disk.checkpoint;
        return weight(node) * reuse_probability * std::min<double>(gap / bytes, has_copy ? read_in_tokens() : INFINITY);
    }

    std::optional<double> block(const Node& node, Surroundings around) const {
        const BlobRef& block = node.in(tier_).block;
        if (!block || block->pins > 0) return std::nullopt;
        const double reuse_probability = weight(node) * freshness(node.last_used);
        const double per_byte = 1 / static_cast<double>(std::max<std::size_t>(1, shape_.block.per_token));
        if (tier_ == Tier::ram && node.live > 0) return kRedundant;
        if (tier_ == Tier::ram && node.disk.block) return reuse_probability * std::min(per_byte, read_in_tokens());
        if (is_needed(node)) return std::nullopt;
        if (!shape_.needs_checkpoints()) return reuse_probability * per_byte;
        return tier_ == Tier::disk && (node.live > 0 || around.awaited) ? kAwaitedWeight * reuse_probability * per_byte
                                                                        : kUseless;
    }

private:
    bool resumes(const Node& node) const {
        return (tier_ == Tier::ram ? node.checkpoint() : node.disk.checkpoint).has_value();
    }

    // Whether other state rests on the node's span.
    bool is_needed(const Node& node) const {
        const bool kv_stays = tier_ == Tier::disk && (node.live > 0 || node.ram.block);
        const auto rests = [&](const Node* child) { return kv_stays ? child->disk.block != nullptr : child->has_kv(); };
        return (kv_stays ? node.disk.checkpoint : node.checkpoint()) ||
               std::ranges::any_of(std::views::values(node.children), rests);
    }

    double freshness(Tick last_used) const {
        const double age = 1 + (static_cast<double>(now_ - last_used) / kQuarteringAge);
        return 1 / (age * age);
    }

    // Of a byte. This is all that RAM saves where there is a copy on disk.
    double read_in_tokens() const { return costs_.read / std::max(costs_.token, 1e-9); }

    Tier tier_;
    StateShape shape_;
    Costs costs_;
    Tick now_;
};

}  // namespace

double weight(const Node& node) {
    return node.in_conversation ? 1 : std::clamp(node.end() / kTokensPerWeight, kMinWeight, kMaxFirstWeight);
}

std::vector<Candidate> candidates(std::span<Node* const> nodes, Tier tier, const StateShape& shape, const Costs& costs,
                                  Tick now) {
    const Appraiser appraiser(tier, shape, costs, now);
    const std::vector<Surroundings> around = appraiser.surroundings(nodes);
    std::vector<Candidate> all;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        if (const auto worth = appraiser.block(*nodes[i], around[i]))
            all.push_back({.node = nodes[i], .tier = tier, .is_checkpoint = false, .worth = *worth});
        if (const auto worth = appraiser.checkpoint(*nodes[i], around[i]))
            all.push_back({.node = nodes[i], .tier = tier, .is_checkpoint = true, .worth = *worth});
    }
    return all;
}

}  // namespace reprise::cache
