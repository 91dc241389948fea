#include "cache/prefix_tree.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "cache/eviction.h"

namespace reprise::cache {
namespace {

// Nodes without rows may take this much memory; it is looked at once in kForgetEvery requests.
constexpr std::size_t kPathMemory = std::size_t{8} << 20U;
constexpr Tick kForgetEvery = 32;

// From the root's child down to `tip`.
template <class N>
std::vector<N*> path_to(N* tip) {
    std::vector<N*> path;
    for (N* node = tip; node->parent != nullptr; node = node->parent) path.push_back(node);
    std::ranges::reverse(path);
    return path;
}

// A request passes the checkpoint: the turn that it was taken for is over, and the request's own marks count.
void reassess(Checkpoint& checkpoint, int position, const Marks& marks, Tick now) {
    if (!checkpoint.lasting) checkpoint.chance = 0;
    const auto mark = std::ranges::lower_bound(marks, position, {}, &Mark::position);
    if (mark != marks.end() && mark->position == position && mark->chance >= checkpoint.chance) {
        checkpoint.chance = mark->chance;
        checkpoint.last_used = now;
    }
}

}  // namespace

int Plan::peak_cells() const {
    int peak = length;
    for (const Rows& rows : spans) peak = std::max(peak, rows.span->to);
    return peak;
}

PrefixTree::PrefixTree(const StateShape& shape, int longest_span)
    : shape_(shape), longest_span_(longest_span), root_(add_node(nullptr, {})) {}

PrefixTree::Walk PrefixTree::walk(const Node* from, TokenSpan tokens) {
    Walk walk;
    for (const Node* node = from; walk.length < count(tokens);) {
        const auto child = node->children.find(tokens[walk.length]);
        if (child == node->children.end()) break;
        node = walk.path.emplace_back(child->second);
        const int common = common_prefix(node->tokens, tokens.subspan(walk.length));
        walk.length += common;
        if (common < count(node->tokens)) break;
    }
    return walk;
}

Match PrefixTree::match(TokenSpan prompt) const {
    const Walk found = walk(root_, prompt);
    const int usable = std::min(found.length, count(prompt) - 1);
    Match match{.known = found.length};
    for (const Node* node : found.path) {
        if (!node->has_rows()) {
            match.evicted = match.evicted || node->start < usable;
        } else if (!shape_.needs_checkpoints()) {
            match.resume = std::min(node->end(), usable);
        } else if (node->end() <= usable) {
            if (node->checkpoint) match.resume = node->end();
            match.evicted = !node->checkpoint && (match.evicted || node->lost_checkpoint);
        }
    }
    return match;
}

Plan PrefixTree::plan(TokenSpan prefix, int live) const {
    const std::vector<Node*> path = walk(root_, prefix).path;
    Plan plan{.length = count(prefix), .lent = count(prefix), .spans = {}, .checkpoint = {}};
    if (!path.empty()) {
        if (const auto& checkpoint = path.back()->checkpoint) plan.checkpoint = checkpoint->parts;
    }
    // A span's rows are used from its start, even where they are live: it then fits any context that it came from.
    for (const Node* node : std::views::reverse(path)) {
        if (plan.lent <= live) break;
        if (node->start >= plan.lent) continue;
        plan.spans.push_back({.span = node->span, .to = plan.lent});
        plan.lent = node->span->from;
    }
    std::ranges::reverse(plan.spans);
    return plan;
}

Node* PrefixTree::enter(TokenSpan prefix, const Marks& marks, bool in_conversation) {
    if (++now_ % kForgetEvery == 0) forget_old_paths();
    Node* tip = advance(root_, prefix, in_conversation);
    for (Node* node : path_to(tip)) {
        if (node->checkpoint) reassess(*node->checkpoint, node->end(), marks, now_);
    }
    if (tip->checkpoint) tip->checkpoint->last_used = now_;
    return tip;
}

Node* PrefixTree::extend(Node* tip, TokenSpan tokens, bool in_conversation) {
    Node* next = advance(tip, tokens, in_conversation);
    if (next != tip) merge_into_child(tip);
    return next;
}

// Makes `tokens` live below `tip`, whether they are known or not.
Node* PrefixTree::advance(Node* tip, TokenSpan tokens, bool in_conversation) {
    const Walk found = walk(tip, tokens);
    Node* last = found.path.empty() ? tip : node_ending_at(found.path.back(), tip->end() + found.length);
    if (found.length < count(tokens)) last = add_node(last, tokens.subspan(found.length));
    for (Node* node = last; node != tip; node = node->parent) {
        ++node->live;
        node->last_used = now_;
        node->in_conversation = node->in_conversation || in_conversation;
    }
    return last;
}

std::vector<std::weak_ptr<Blob>> PrefixTree::leave(Node* tip) {
    std::vector<std::weak_ptr<Blob>> spans;
    for (auto range = first_unsaved(tip, 1); range.first < range.second; range = first_unsaved(tip, 1)) {
        spans.emplace_back(book_span(tip, range.first, range.second));
    }
    for (Node* node : path_to(tip)) --node->live;
    merge_into_child(tip);
    return spans;
}

void PrefixTree::abandon(Node* tip) {
    for (Node* node : path_to(tip)) --node->live;
    drop_unreachable();
}

int PrefixTree::last_checkpoint(const Node* tip) {
    while (tip->parent != nullptr && !tip->checkpoint) tip = tip->parent;
    return tip->end();
}

std::weak_ptr<Blob> PrefixTree::add_checkpoint(Node* tip, const Mark& mark) {
    Node* node = node_ending_at(tip, mark.position);
    if (node == root_ || node->checkpoint) return {};

    Checkpoint checkpoint{.parts = {}, .chance = mark.chance, .lasting = mark.lasting, .last_used = now_};
    int from = shape_.window_start(mark.position);
    const Node* earlier = node;
    while (earlier->end() > from && !earlier->checkpoint) earlier = earlier->parent;
    if (const auto& shared = earlier->checkpoint; shared && earlier->end() > from && !shape_.recurrent) {
        std::ranges::copy_if(shared->parts, std::back_inserter(checkpoint.parts),
                             [&](const BlobRef& part) { return part->to > from; });
        from = earlier->end();
    }
    checkpoint.parts.push_back(book(from, mark.position, shape_.checkpoint.of(mark.position - from)));
    return node->checkpoint.emplace(std::move(checkpoint)).parts.back();
}

BlobRef PrefixTree::add_span(Node* tip, std::size_t room) {
    const auto [from, to] = first_unsaved(tip, std::numeric_limits<int>::max());
    return from < to && shape_.span.of(to - from) <= room ? book_span(tip, from, to) : nullptr;
}

std::size_t PrefixTree::unsaved_bytes(const Node* tip) const {
    int tokens = 0;
    for (const Node* node : path_to(tip)) tokens += !node->span && node->live == 1 ? count(node->tokens) : 0;
    return shape_.span.of(tokens);
}

// The first range of a path, no longer than a span, that has no span and at most `most_live` holders.
std::pair<int, int> PrefixTree::first_unsaved(const Node* tip, int most_live) const {
    int from = tip->end();
    int to = from;
    for (const Node* node = tip; node != root_ && node->live <= most_live; node = node->parent) {
        if (node->span) continue;
        if (node->end() != from) to = node->end();
        from = node->start;
    }
    return {from, std::min(to, from + longest_span_)};
}

BlobRef PrefixTree::book_span(Node* tip, int from, int to) {
    BlobRef span = book(from, to, shape_.span.of(to - from));
    for (Node* node = node_ending_at(tip, to); node->end() > from; node = node->parent) node->span = span;
    return span;
}

BlobRef PrefixTree::book(int from, int to, std::size_t bytes) {
    booked_ += bytes;
    return {new Blob{.from = from, .to = to, .bytes = bytes, .in_use = false, .content = nullptr},
            [this](const Blob* blob) {
                booked_ -= blob->bytes;
                delete blob;
            }};
}

void PrefixTree::evict_down_to(std::size_t budget) {
    while (booked_ > budget) {
        const std::optional<Victim> victim = least_valuable(nodes(), shape_, now_);
        if (!victim) return;
        if (victim->is_checkpoint) {
            victim->node->checkpoint.reset();
            victim->node->lost_checkpoint = true;
        } else {
            victim->node->span.reset();
        }
    }
}

void PrefixTree::discard(const Blob* blob) {
    const auto is_it = [&](const BlobRef& other) { return other.get() == blob; };
    for (Node* node : nodes()) {
        if (is_it(node->span)) node->span.reset();
        if (node->checkpoint && std::ranges::any_of(node->checkpoint->parts, is_it)) node->checkpoint.reset();
    }
    drop_unreachable();
}

void PrefixTree::drop_unreachable() {
    for (Node* node : nodes()) {
        if (node->parent != root_ && !node->parent->has_rows()) node->span.reset();
        if (!node->has_rows()) node->checkpoint.reset();
    }
}

void PrefixTree::forget_old_paths() {
    std::vector<Node*> rowless = nodes();
    std::erase_if(rowless, [](const Node* node) { return node->has_rows(); });
    // Newest first. A parent is never older than its child, and stays ahead of it.
    std::ranges::stable_sort(rowless, std::greater{}, &Node::last_used);
    std::size_t memory = 0;
    auto kept = rowless.begin();
    for (; kept != rowless.end(); ++kept) {
        memory += sizeof(Node) + ((*kept)->tokens.size() * sizeof(Token));
        if (memory > kPathMemory) break;
    }
    for (const Node* node : std::ranges::subrange(kept, rowless.end()) | std::views::reverse) {
        if (!node->children.empty()) continue;
        node->parent->children.erase(node->tokens.front());
        owned_.erase(node);
    }
}

std::vector<Node*> PrefixTree::nodes() const {
    std::vector<Node*> all = {root_};
    for (std::size_t i = 0; i < all.size(); ++i) {
        for (Node* child : std::views::values(all[i]->children)) all.push_back(child);
    }
    all.erase(all.begin());
    return all;
}

Node* PrefixTree::add_node(Node* parent, TokenSpan tokens) {
    auto owner = std::make_unique<Node>();
    Node* node = owner.get();
    owned_.emplace(node, std::move(owner));
    node->parent = parent;
    node->tokens.assign(tokens.begin(), tokens.end());
    if (parent != nullptr) {
        node->start = parent->end();
        parent->children[tokens.front()] = node;
    }
    return node;
}

// Splits a node at or above `below` if need be. The lower half keeps its address, so tips stay valid.
Node* PrefixTree::node_ending_at(Node* below, int position) {
    Node* lower = below;
    while (lower != root_ && lower->start >= position) lower = lower->parent;
    if (lower->end() == position) return lower;

    const int head = position - lower->start;
    Node* upper = add_node(lower->parent, TokenSpan(lower->tokens).first(head));
    upper->live = lower->live;
    upper->span = lower->span;
    upper->last_used = lower->last_used;
    upper->in_conversation = lower->in_conversation;
    lower->tokens = Tokens(lower->tokens.begin() + head, lower->tokens.end());
    lower->start = position;
    lower->parent = upper;
    upper->children[lower->tokens.front()] = lower;
    return upper;
}

// Undoes a split that nothing needs any more, so that a reply is one node and not one for each token.
void PrefixTree::merge_into_child(Node* node) {
    if (node == root_ || node->checkpoint || node->lost_checkpoint || node->children.size() != 1) return;
    Node* child = node->children.begin()->second;
    if (child->live != node->live || child->span != node->span) return;

    node->tokens.insert(node->tokens.end(), child->tokens.begin(), child->tokens.end());
    child->tokens = std::move(node->tokens);
    child->start = node->start;
    child->parent = node->parent;
    child->last_used = std::max(child->last_used, node->last_used);
    child->in_conversation = child->in_conversation || node->in_conversation;
    child->parent->children[child->tokens.front()] = child;
    owned_.erase(node);
}

}  // namespace reprise::cache
