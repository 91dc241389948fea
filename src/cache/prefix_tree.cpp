#include "cache/prefix_tree.h"

#include <algorithm>
#include <limits>
#include <ranges>

namespace reprise::cache {
namespace {

// Nodes without rows may take this much memory; it is looked at once in kForgetEvery requests.
constexpr std::size_t kPathMemory = std::size_t{8} << 20U;
constexpr Tick kForgetEvery = 32;

// A request passes the checkpoint: the turn that it was taken for is over, and the request's own marks count.
void reassess(Checkpoint& checkpoint, int position, const Marks& marks, Tick now) {
    if (!checkpoint.lasting) checkpoint.chance = 0;
    const auto mark = std::ranges::lower_bound(marks, position, {}, &Mark::position);
    if (mark != marks.end() && mark->position == position && mark->chance >= checkpoint.chance) {
        checkpoint.chance = mark->chance;
        checkpoint.last_used = now;
    }
}

std::size_t bytes_to_read(const std::optional<Checkpoint>& checkpoint) {
    if (!checkpoint) return 0;
    std::size_t bytes = 0;
    for (const BlobRef& part : checkpoint->parts) bytes += part->on_disk() ? part->bytes : 0;
    return bytes;
}

bool is_saved(const Node& node, bool trusts_disk) { return node.ram.span || (trusts_disk && node.disk.span); }

// A root counts the paths too, so that it outlives them.
void end_path(Node* tip) {
    for (Node* node = tip; node != nullptr; node = node->parent) --node->live;
}

}  // namespace

int Plan::peak_cells() const {
    int peak = length;
    for (const Rows& rows : spans) peak = std::max(peak, rows.span->to);
    return peak;
}

std::vector<BlobRef> Plan::blobs() const {
    std::vector<BlobRef> all;
    std::ranges::transform(spans, std::back_inserter(all), &Rows::span);
    all.insert(all.end(), checkpoint.begin(), checkpoint.end());
    return all;
}

Match PrefixTree::match(const Path& prompt, const Costs& costs) const {
    const Trie::Walk found = trie_.walk(prompt.scope, prompt.tokens);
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

    std::size_t rows_to_read = 0;
    for (const Node* node : found.path) {
        if (node->live == 0 && !node->ram.span) rows_to_read += shape_.span.of(count(node->tokens));
        if (!node->has_rows()) {
            match.evicted = match.evicted || node->start < usable;
        } else if (!shape_.needs_checkpoints()) {
            offer(std::min(node->end(), usable), rows_to_read);
        } else if (node->end() <= usable) {
            if (node->checkpoint()) offer(node->end(), rows_to_read + bytes_to_read(node->checkpoint()));
            match.evicted = !node->checkpoint() && (match.evicted || node->lost_checkpoint());
        }
    }
    return match;
}

Plan PrefixTree::plan(const Path& prefix, int live) const {
    const std::vector<Node*> path = trie_.walk(prefix.scope, prefix.tokens).path;
    Plan plan{.length = count(prefix.tokens), .lent = count(prefix.tokens), .spans = {}, .checkpoint = {}};
    if (!path.empty()) {
        if (const auto& checkpoint = path.back()->checkpoint()) plan.checkpoint = checkpoint->parts;
    }
    // A span's rows are used from its start, even where they are live: it then fits any context that it came from.
    for (const Node* node : std::views::reverse(path)) {
        if (plan.lent <= live) break;
        if (node->start >= plan.lent) continue;
        plan.spans.push_back({.span = node->span(), .to = plan.lent});
        plan.lent = node->span()->from;
    }
    std::ranges::reverse(plan.spans);
    return plan;
}

Node* PrefixTree::enter(const Path& prefix, const Marks& marks, bool in_conversation) {
    if (tick() % kForgetEvery == 0) trie_.forget(kPathMemory);
    Node* root = trie_.root(prefix.scope);
    ++root->live;
    Node* tip = advance(root, prefix.tokens, in_conversation);
    for (Node* node : path_to(tip)) {
        for (Kept* kept : {&node->ram, &node->disk}) {
            if (!kept->checkpoint) continue;
            reassess(*kept->checkpoint, node->end(), marks, now_);
            if (node == tip) kept->checkpoint->last_used = now_;
        }
    }
    return tip;
}

Node* PrefixTree::extend(Node* tip, TokenSpan tokens, bool in_conversation) {
    Node* next = advance(tip, tokens, in_conversation);
    if (next != tip) trie_.merge_into_child(tip);
    return next;
}

Node* PrefixTree::advance(Node* tip, TokenSpan tokens, bool in_conversation) {
    Node* last = trie_.insert(tip, tokens);
    for (Node* node = last; node != tip; node = node->parent) {
        ++node->live;
        node->last_used = now_;
        node->in_conversation = node->in_conversation || in_conversation;
    }
    return last;
}

Node* PrefixTree::retreat(Node* tip, int length) {
    Node* next = trie_.node_ending_at(tip, length);
    for (Node* node = tip; node != next; node = node->parent) --node->live;
    return next;
}

std::vector<std::weak_ptr<Blob>> PrefixTree::leave(Node* tip, bool trusts_disk) {
    std::vector<std::weak_ptr<Blob>> spans;
    for (Range rows = first_unsaved(tip, trusts_disk, 1); rows.first < rows.second;
         rows = first_unsaved(tip, trusts_disk, 1)) {
        spans.emplace_back(add_span(tip, rows));
    }
    end_path(tip);
    trie_.merge_into_child(tip);
    return spans;
}

void PrefixTree::abandon(Node* tip) {
    end_path(tip);
    drop_unreachable();
}

void PrefixTree::abandon_all() {
    trie_.end_live_paths();
    drop_unreachable();
}

int PrefixTree::last_checkpoint(const Node* tip) {
    while (!tip->is_root() && !tip->checkpoint()) tip = tip->parent;
    return tip->end();
}

std::weak_ptr<Blob> PrefixTree::add_checkpoint(Node* tip, const Mark& mark, std::optional<std::size_t> bytes) {
    Node* node = trie_.node_ending_at(tip, mark.position);
    if (node->is_root() || node->ram.checkpoint) return {};

    Checkpoint checkpoint{.parts = {}, .chance = mark.chance, .lasting = mark.lasting, .last_used = now_};
    int from = shape_.window_start(mark.position);
    const Node* earlier = node;
    while (earlier->end() > from && !earlier->ram.checkpoint) earlier = earlier->parent;
    if (const auto& shared = earlier->ram.checkpoint; shared && earlier->end() > from && !shape_.recurrent) {
        std::ranges::copy_if(shared->parts, std::back_inserter(checkpoint.parts),
                             [&](const BlobRef& part) { return part->to > from; });
        from = earlier->end();
    }
    checkpoint.parts.push_back(
        ledger_.book(from, mark.position, bytes.value_or(shape_.checkpoint.of(mark.position - from))));
    return node->ram.checkpoint.emplace(std::move(checkpoint)).parts.back();
}

PrefixTree::Range PrefixTree::first_unsaved(const Node* tip, bool trusts_disk) const {
    return first_unsaved(tip, trusts_disk, std::numeric_limits<int>::max());
}

// Among the rows with at most `most_live` holders.
PrefixTree::Range PrefixTree::first_unsaved(const Node* tip, bool trusts_disk, int most_live) const {
    int from = tip->end();
    int to = from;
    for (const Node* node = tip; !node->is_root() && node->live <= most_live; node = node->parent) {
        if (is_saved(*node, trusts_disk)) continue;
        if (node->end() != from) to = node->end();
        from = node->start;
    }
    if (to - from <= longest_span_) return {from, to};
    const Node* last = tip;
    while (last->start >= from + longest_span_) last = last->parent;
    return {from, last->start + whole_above(last->tokens, from + longest_span_ - last->start)};
}

BlobRef PrefixTree::add_span(Node* tip, Range rows) {
    const auto [from, to] = rows;
    BlobRef span = ledger_.book(from, to, shape_.span.of(to - from));
    for (Node* node = trie_.node_ending_at(tip, to); node->end() > from; node = node->parent) node->ram.span = span;
    return span;
}

std::size_t PrefixTree::unsaved_bytes(const Node* tip, bool trusts_disk) const {
    int tokens = 0;
    for (const Node* node : path_to(tip))
        tokens += node->live == 1 && !is_saved(*node, trusts_disk) ? count(node->tokens) : 0;
    return shape_.span.of(tokens);
}

std::optional<Candidate> PrefixTree::least_valuable(Tier tier, const Costs& costs) const {
    const std::vector<Candidate> all = candidates(trie_.nodes_with_rows(), tier, shape_, costs, now_);
    if (all.empty()) return std::nullopt;
    return std::ranges::min(std::views::reverse(all), {}, ranking_);  // Of equals, the deepest goes.
}

void PrefixTree::evict(const Candidate& candidate) const {
    Kept& kept = candidate.node->in(candidate.tier);
    if (candidate.is_checkpoint) {
        kept.checkpoint.reset();
        kept.checkpoint_evicted = now_;
    } else {
        kept.span.reset();
        kept.span_evicted = now_;
    }
}

void PrefixTree::evict_down_to(std::size_t budget, Tier tier, const Costs& costs) {
    while (ledger_.bytes(tier) > budget) {
        const std::optional<Candidate> victim = least_valuable(tier, costs);
        if (!victim) return;
        evict(*victim);
    }
}

void PrefixTree::discard(const std::function<bool(const Blob&)>& is_lost) {
    const auto is_hit = [&](const BlobRef& blob) { return blob && is_lost(*blob); };
    for (Node* node : trie_.nodes()) {
        for (Kept* kept : {&node->ram, &node->disk}) {
            if (is_hit(kept->span)) kept->span.reset();
            if (kept->checkpoint && std::ranges::any_of(kept->checkpoint->parts, is_hit)) kept->checkpoint.reset();
        }
    }
    drop_unreachable();
}

void PrefixTree::discard(const Blob* blob) {
    discard([&](const Blob& other) { return &other == blob; });
}

int PrefixTree::erase(const Path& path) {
    const Trie::Walk found = trie_.walk(path.scope, path.tokens);
    int erased = 0;
    for (Node* node : std::views::reverse(found.path)) {
        const auto has_rows = [](const auto& child) { return child.second->has_rows(); };
        if (node->end() > found.length || node->live > 0 || std::ranges::any_of(node->children, has_rows)) break;
        node->ram = {};
        node->disk = {};
        erased += count(node->tokens);
    }
    return erased;
}

void PrefixTree::erase_from_last_span(const Path& prefix) {
    const std::vector<Node*> path = trie_.walk(prefix.scope, prefix.tokens).path;
    if (path.empty()) return;
    Node* first = path.back();
    const auto continues = [&](Tier tier) {
        return first->in(tier).span && first->in(tier).span == first->parent->in(tier).span;
    };
    while (continues(Tier::ram) || continues(Tier::disk)) first = first->parent;
    for (std::vector<Node*> below = {first}; !below.empty();) {
        Node* node = below.back();
        below.pop_back();
        node->ram = {};
        node->disk = {};
        std::ranges::copy(std::views::values(node->children), std::back_inserter(below));
    }
}

void PrefixTree::drop_unreachable() {
    for (Node* node : trie_.nodes()) {
        Kept& disk = node->disk;
        if (disk.span && !node->has_filed_parent()) std::exchange(disk.span, nullptr)->stranded = true;
        if (disk.checkpoint && !disk.span) {
            for (const BlobRef& part : disk.checkpoint->parts) part->stranded = true;
            disk.checkpoint.reset();
        }
        if (!node->parent->is_root() && !node->parent->has_rows()) node->ram.span.reset();
        if (!node->has_rows()) node->ram.checkpoint.reset();
    }
}

}  // namespace reprise::cache
