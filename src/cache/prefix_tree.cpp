#include "cache/prefix_tree.h"

#include <algorithm>
#include <limits>
#include <ranges>

namespace reprise::cache {
namespace {

// Nodes without KV may take this much memory, which is checked now and then. A check walks all nodes, so a larger tree
// gets fewer of them.
constexpr std::size_t kPathMemory = std::size_t{8} << 20U;
constexpr Tick kMinRequestsPerCheck = 32;
constexpr std::size_t kCheckedNodesPerRequest = 32;

// A request passes the checkpoint: the turn that it was taken for is over, and the request's own hints count.
void reassess(Checkpoint& checkpoint, int position, const CheckpointHints& hints, Tick now) {
    if (!checkpoint.lasting) checkpoint.reuse_probability = 0;
    const auto hint = std::ranges::lower_bound(hints, position, {}, &CheckpointHint::position);
    if (hint != hints.end() && hint->position == position && hint->reuse_probability >= checkpoint.reuse_probability) {
        checkpoint.reuse_probability = hint->reuse_probability;
        checkpoint.last_used = now;
    }
}

std::size_t bytes_to_read(const std::optional<Checkpoint>& checkpoint) {
    if (!checkpoint) return 0;
    std::size_t bytes = 0;
    for (const BlobRef& part : checkpoint->parts) bytes += part->on_disk() ? part->bytes : 0;
    return bytes;
}

bool is_saved(const Node& node, bool trusts_disk) { return node.ram.block || (trusts_disk && node.disk.block); }

// Returns where a blob ends that begins the range. It is not empty unless the range is, and never ends inside a tile.
int end_of_blob(const Node* tip, PrefixTree::Range range, const PrefixTree::Cut& cut) {
    const int end = cut ? std::max(range.first + 1, cut(range)) : range.second;
    if (end >= range.second) return range.second;
    while (tip->start >= end) tip = tip->parent;
    return tip->start + whole_above(tip->tokens, end - tip->start);
}

// A root counts the paths too, so that it outlives them.
void end_path(Node* tip) {
    for (Node* node = tip; node != nullptr; node = node->parent) --node->live;
}

// Drops the node's state that has lost what it rests on. Its parent must have been through this before.
void drop_if_unreachable(Node* node) {
    TierState& disk = node->disk;
    if (disk.block && !node->has_parent_on_disk()) std::exchange(disk.block, nullptr)->stranded = true;
    if (disk.checkpoint && !disk.block) {
        for (const BlobRef& part : disk.checkpoint->parts) part->stranded = true;
        disk.checkpoint.reset();
    }
    if (!node->parent->is_root() && !node->parent->has_kv()) node->ram.block.reset();
    if (!node->has_kv()) node->ram.checkpoint.reset();
}

// Visits a node and all below it, parents first.
void for_subtree(Node* top, void (*visit)(Node*)) {
    for (std::vector<Node*> open = {top}; !open.empty();) {
        Node* node = open.back();
        open.pop_back();
        visit(node);
        std::ranges::copy(std::views::values(node->children), std::back_inserter(open));
    }
}

}  // namespace

PrefixTree::PrefixTree(const StateShape& shape, int longest_block, Ranking ranking)
    : shape_(shape),
      longest_block_(longest_block),
      radix_tree_([this](const Node& upper) { note_state(upper); }),
      queues_{{{Tier::ram, radix_tree_, ranking}, {Tier::disk, radix_tree_, ranking}}} {}

int RestorePlan::peak_cells() const {
    int peak = length;
    for (const Block& part : blocks) peak = std::max(peak, part.block->to);
    return peak;
}

std::vector<BlobRef> RestorePlan::blobs() const {
    std::vector<BlobRef> all;
    std::ranges::transform(blocks, std::back_inserter(all), &Block::block);
    all.insert(all.end(), checkpoint.begin(), checkpoint.end());
    return all;
}

Match PrefixTree::match(const Path& prompt, const Costs& costs) const {
    const RadixTree::Walk found = radix_tree_.walk(prompt.scope, prompt.tokens);
    const int usable = std::min(found.length, count(prompt.tokens) - 1);
    Match match{.known = found.length};
    double best_gain = 0;
    const auto offer = [&](int position, std::size_t bytes) {
        const double gain = (position * costs.token) - noticed(costs.reading(bytes));
        match.slow_disk = gain < best_gain;
        if (match.slow_disk) return;
        best_gain = gain;
        match.resume = position;
    };

    std::size_t kv_to_read = 0;
    for (const Node* node : found.path) {
        if (node->live == 0 && !node->ram.block) kv_to_read += shape_.block.of(count(node->tokens));
        if (!node->has_kv()) {
            match.evicted = match.evicted || node->start < usable;
        } else if (!shape_.needs_checkpoints()) {
            offer(std::min(node->end(), usable), kv_to_read);
        } else if (node->end() <= usable) {
            if (node->checkpoint()) offer(node->end(), kv_to_read + bytes_to_read(node->checkpoint()));
            match.evicted = !node->checkpoint() && (match.evicted || node->lost_checkpoint());
        }
    }
    return match;
}

RestorePlan PrefixTree::plan(const Path& prefix, int live) const {
    const std::vector<Node*> path = radix_tree_.walk(prefix.scope, prefix.tokens).path;
    RestorePlan plan{.length = count(prefix.tokens), .lent = count(prefix.tokens), .blocks = {}, .checkpoint = {}};
    if (!path.empty()) {
        if (const auto& checkpoint = path.back()->checkpoint()) plan.checkpoint = checkpoint->parts;
    }
    // A block is used from its start, even where its KV is live: it then fits any context that it came from.
    for (const Node* node : std::views::reverse(path)) {
        if (plan.lent <= live) break;
        if (node->start >= plan.lent) continue;
        plan.blocks.push_back({.block = node->block(), .to = plan.lent});
        plan.lent = node->block()->from;
    }
    std::ranges::reverse(plan.blocks);
    return plan;
}

const Node* PrefixTree::enter(const Path& prefix, const std::optional<CheckpointHints>& hints, bool in_conversation) {
    if (tick() - forgot_at_ >= std::max<Tick>(kMinRequestsPerCheck, radix_tree_.size() / kCheckedNodesPerRequest)) {
        forgot_at_ = now_;
        radix_tree_.forget(kPathMemory);
        for (EvictionQueue& tier : queues_) tier.members();
    }
    Node* root = radix_tree_.root(prefix.scope);
    ++root->live;
    Node* tip = advance(root, prefix.tokens, in_conversation);
    for (Node* node : path_to(tip)) {
        for (TierState* kept : {&node->ram, &node->disk}) {
            if (!kept->checkpoint) continue;
            if (hints) reassess(*kept->checkpoint, node->end(), *hints, now_);
            if (node == tip) kept->checkpoint->last_used = now_;
        }
        on_unwritten_(*node);
    }
    return tip;
}

const Node* PrefixTree::extend(const Node* tip, TokenSpan tokens, bool in_conversation) {
    const Node* next = advance(writable(tip), tokens, in_conversation);
    if (next != tip) radix_tree_.merge_into_child(writable(tip));
    return next;
}

Node* PrefixTree::advance(Node* tip, TokenSpan tokens, bool in_conversation) {
    Node* last = radix_tree_.insert(tip, tokens);
    for (Node* node = last; node != tip; node = node->parent) {
        ++node->live;
        node->last_used = now_;
        node->in_conversation = node->in_conversation || in_conversation;
    }
    return last;
}

const Node* PrefixTree::retreat(const Node* tip, int length) {
    const Node* next = radix_tree_.node_ending_at(writable(tip), length);
    for (Node* node = writable(tip); node != next; node = node->parent) --node->live;
    return next;
}

std::vector<std::weak_ptr<Blob>> PrefixTree::leave(const Node* tip, bool trusts_disk, const Cut& cut) {
    std::vector<std::weak_ptr<Blob>> blocks;
    for (Range range = first_unsaved(tip, trusts_disk, cut, 1); range.first < range.second;
         range = first_unsaved(tip, trusts_disk, cut, 1)) {
        blocks.emplace_back(add_block(tip, range));
    }
    end_path(writable(tip));
    radix_tree_.merge_into_child(writable(tip));
    return blocks;
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it changes nodes that this tree owns.
void PrefixTree::abandon(const Node* tip) {
    end_path(writable(tip));
    const std::vector<Node*> path = path_to(writable(tip));
    const auto first_lost = std::ranges::find_if_not(path, &Node::has_kv);
    if (first_lost != path.end()) for_subtree(*first_lost, drop_if_unreachable);
}

void PrefixTree::abandon_all() {
    radix_tree_.end_live_paths();
    std::ranges::for_each(radix_tree_.nodes(), drop_if_unreachable);
}

int PrefixTree::last_checkpoint(const Node* tip) {
    while (!tip->is_root() && !tip->checkpoint()) tip = tip->parent;
    return tip->end();
}

void PrefixTree::renew_last_checkpoint(const Node* tip) {
    Node* node = radix_tree_.node_ending_at(writable(tip), last_checkpoint(tip));
    for (TierState* kept : {&node->ram, &node->disk}) {
        if (kept->checkpoint)
            kept->checkpoint->reuse_probability = std::max(kept->checkpoint->reuse_probability, kLikely);
    }
    on_unwritten_(*node);
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it changes nodes that this tree owns.
void PrefixTree::doubt_checkpoints_after(const Node* tip, int position) {
    for (Node* node = writable(tip); node->end() > position; node = node->parent) {
        for (TierState* kept : {&node->ram, &node->disk}) {
            if (kept->checkpoint && !kept->checkpoint->lasting)
                kept->checkpoint->reuse_probability = std::min(kept->checkpoint->reuse_probability, kPossible);
        }
    }
}

std::vector<std::weak_ptr<Blob>> PrefixTree::add_checkpoint(const Node* tip, const CheckpointHint& hint,
                                                            std::optional<std::size_t> bytes, const Cut& cut) {
    Node* node = radix_tree_.node_ending_at(writable(tip), hint.position);
    if (node->is_root() || node->ram.checkpoint) return {};

    Checkpoint checkpoint{
        .parts = {}, .reuse_probability = hint.reuse_probability, .lasting = hint.lasting, .last_used = now_};
    int from = shape_.window_start(hint.position);
    const Node* earlier = node;
    while (earlier->end() > from && !earlier->ram.checkpoint) earlier = earlier->parent;
    if (const auto& shared = earlier->ram.checkpoint; shared && earlier->end() > from && !shape_.recurrent) {
        std::ranges::copy_if(shared->parts, std::back_inserter(checkpoint.parts),
                             [&](const BlobRef& part) { return part->to > from; });
        from = earlier->end();
    }
    std::vector<std::weak_ptr<Blob>> own_parts;
    while (own_parts.empty() || from < hint.position) {
        const int to = end_of_blob(node, {from, hint.position}, cut);
        const std::size_t size = bytes.value_or(shape_.checkpoint.of(to - from));
        own_parts.emplace_back(checkpoint.parts.emplace_back(accounting_.book(std::exchange(from, to), to, size)));
    }
    node->ram.checkpoint = std::move(checkpoint);
    note_state(*node);
    return own_parts;
}

PrefixTree::Range PrefixTree::first_unsaved(const Node* tip, bool trusts_disk, const Cut& cut) const {
    return first_unsaved(tip, trusts_disk, cut, std::numeric_limits<int>::max());
}

// It looks only at KV that at most `max_live` sequences hold.
PrefixTree::Range PrefixTree::first_unsaved(const Node* tip, bool trusts_disk, const Cut& cut, int max_live) const {
    int from = tip->end();
    int to = from;
    for (const Node* node = tip; !node->is_root() && node->live <= max_live; node = node->parent) {
        if (is_saved(*node, trusts_disk)) continue;
        if (node->end() != from) to = node->end();
        from = node->start;
    }
    const auto shortest = [&](Range range) {
        range.second = std::min(range.second, range.first + longest_block_);
        return cut ? cut(range) : range.second;
    };
    return {from, from == to ? to : end_of_blob(tip, {from, to}, shortest)};
}

BlobRef PrefixTree::add_block(const Node* tip, Range range) {
    const auto [from, to] = range;
    BlobRef block = accounting_.book(from, to, shape_.block.of(to - from));
    for (Node* node = radix_tree_.node_ending_at(writable(tip), to); node->end() > from; node = node->parent) {
        node->ram.block = block;
        note_state(*node);
    }
    return block;
}

std::size_t PrefixTree::unsaved_bytes_from(const Node* tip, int from) const {
    int tokens = 0;
    for (const Node* node = tip; node->end() > from; node = node->parent)
        tokens += is_saved(*node, true) ? 0 : node->end() - std::max(from, node->start);
    return shape_.block.of(tokens);
}

PrefixTree::Range PrefixTree::unsaved_range(const Node* tip, bool trusts_disk) {
    Range range;
    for (const Node* node = tip; !node->is_root() && node->live == 1; node = node->parent) {
        if (!is_saved(*node, trusts_disk)) range = {node->start, std::max(range.second, node->end())};
    }
    return range;
}

std::size_t PrefixTree::unsaved_bytes(const Node* tip, bool trusts_disk) const {
    int tokens = 0;
    for (const Node* node : path_to(tip))
        tokens += node->live == 1 && !is_saved(*node, trusts_disk) ? count(node->tokens) : 0;
    return shape_.block.of(tokens);
}

std::optional<Candidate> PrefixTree::least_valuable(Tier tier, const Costs& costs) {
    return queue(tier).least_valuable({.tier = tier, .shape = shape_, .costs = costs, .now = now_});
}

void PrefixTree::evict(const Candidate& candidate) {
    queue(candidate.tier).reconsider(*candidate.node);
    TierState& kept = writable(candidate.node)->in(candidate.tier);
    if (candidate.is_checkpoint) {
        kept.checkpoint.reset();
        kept.checkpoint_evicted = now_;
    } else {
        kept.block.reset();
        kept.block_evicted = now_;
    }
}

void PrefixTree::drop_checkpoint(NodeId node) {
    if (const Node* found = radix_tree_.find(node)) writable(found)->ram.checkpoint.reset();
}

void PrefixTree::evict_down_to(std::size_t budget, Tier tier, const Costs& costs) {
    while (accounting_.bytes(tier) > budget) {
        const std::optional<Candidate> victim = least_valuable(tier, costs);
        if (!victim) return;
        evict(*victim);
    }
}

void PrefixTree::discard(const std::function<bool(const Blob&)>& is_lost) {
    const auto is_hit = [&](const BlobRef& blob) { return blob && is_lost(*blob); };
    for (Node* node : radix_tree_.nodes()) {
        for (TierState* kept : {&node->ram, &node->disk}) {
            if (is_hit(kept->block)) kept->block.reset();
            if (kept->checkpoint && std::ranges::any_of(kept->checkpoint->parts, is_hit)) kept->checkpoint.reset();
        }
    }
    std::ranges::for_each(radix_tree_.nodes(), drop_if_unreachable);
}

void PrefixTree::discard(const Blob* blob) {
    discard([&](const Blob& other) { return &other == blob; });
}

int PrefixTree::erase(const Path& path) {
    const RadixTree::Walk found = radix_tree_.walk(path.scope, path.tokens);
    int erased = 0;
    for (Node* node : std::views::reverse(found.path)) {
        const auto has_kv = [](const auto& child) { return child.second->has_kv(); };
        if (node->end() > found.length || node->live > 0 || std::ranges::any_of(node->children, has_kv)) break;
        node->ram = {};
        node->disk = {};
        erased += count(node->tokens);
    }
    return erased;
}

void PrefixTree::erase_from_last_block(const Path& prefix) {
    const std::vector<Node*> path = radix_tree_.walk(prefix.scope, prefix.tokens).path;
    if (path.empty()) return;
    Node* first = path.back();
    const auto continues = [&](Tier tier) {
        return first->in(tier).block && first->in(tier).block == first->parent->in(tier).block;
    };
    while (continues(Tier::ram) || continues(Tier::disk)) first = first->parent;
    for_subtree(first, [](Node* node) { node->ram = node->disk = {}; });
}

void PrefixTree::note_state(const Node& node) {
    for (const Tier tier : {Tier::ram, Tier::disk}) {
        if (node.in(tier).block || node.in(tier).checkpoint) queue(tier).add(node);
    }
    on_unwritten_(node);
}

}  // namespace reprise::cache
