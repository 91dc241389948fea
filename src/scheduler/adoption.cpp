#include "scheduler/adoption.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <set>
#include <unordered_map>

#include "scheduler/anchor.h"

namespace reprise::scheduler {
namespace {

using cache::Node;

// Files that were last used within this time of each other count as used by one request.
constexpr double kSameRequestSeconds = 1;

struct File {
    std::string name;
    std::shared_ptr<const store::Head> head;
    cache::Tick last_used = 0;
};

class Adoption {
public:
    explicit Adoption(cache::PrefixTree& tree) : tree_(tree) {}

    void offer(File file) {
        const store::Head& head = *file.head;
        const bool is_span = head.kind == store::Kind::span;
        positions_.insert(is_span ? head.from : head.to);
        if (is_span && head.from == 0) scopes_.insert(head.scope);
        by_anchor_[head.anchor].push_back(std::move(file));
    }

    void run() {
        for (const Scope& scope : scopes_) arrive(tree_.trie().root(scope), 0, Anchor({scope, {}}));
        while (!spans_.empty()) {
            const Pending span = std::move(spans_.back());
            spans_.pop_back();
            add_span(span);
        }
        for (const auto& [node, parts] : parts_) add_checkpoint(*node, parts);
    }

private:
    struct Pending {
        File file;
        Node* above;
        Anchor anchor;
    };

    // Takes the files that hang at `position`, on the path to `below`.
    void arrive(Node* below, int position, const Anchor& anchor) {
        const auto found = by_anchor_.extract(anchor.digest());
        if (found.empty()) return;
        Node* node = tree_.trie().node_ending_at(below, position);
        for (File& file : found.mapped()) {
            if (file.head->kind == store::Kind::span && file.head->from == position) {
                spans_.push_back({.file = std::move(file), .above = node, .anchor = anchor});
            } else if (file.head->kind == store::Kind::checkpoint && file.head->to == position) {
                parts_[node].push_back(std::move(file));
            }
        }
    }

    void add_span(const Pending& span) {
        const store::Head& head = *span.file.head;
        Node* last = tree_.trie().insert(span.above, head.tokens);
        for (Node* node = last; node != span.above; node = node->parent) {
            if (node->disk.span) continue;
            node->disk.span = book(span.file);
            mark_used(node, span.file);
        }

        Anchor anchor = span.anchor;
        int reached = head.from;
        for (auto next = positions_.upper_bound(reached); next != positions_.end() && *next <= last->end(); ++next) {
            anchor.advance(TokenSpan(head.tokens).subspan(reached - head.from, *next - reached));
            reached = *next;
            arrive(last, reached, anchor);
        }
    }

    // A window may lie in several parts, which end at nodes further up.
    void add_checkpoint(Node& node, const std::vector<File>& own) {
        if (node.disk.checkpoint) return;
        const auto from = [](const File& part) { return part.head->from; };
        std::vector<const File*> chain = {&*std::ranges::min_element(own, {}, from)};
        for (Node* above = &node; from(*chain.back()) > tree_.shape().window_start(node.end());) {
            while (above->end() > from(*chain.back())) above = above->parent;
            const auto earlier = parts_.find(above);
            if (above->end() != from(*chain.back()) || earlier == parts_.end()) return;
            chain.push_back(&*std::ranges::min_element(earlier->second, {}, from));
        }

        const File& newest = *chain.front();
        cache::Checkpoint& checkpoint = node.disk.checkpoint.emplace(cache::Checkpoint{.parts = {},
                                                                                       .chance = newest.head->chance,
                                                                                       .lasting = newest.head->lasting,
                                                                                       .last_used = newest.last_used});
        for (const File* part : std::views::reverse(chain)) checkpoint.parts.push_back(book(*part));
        mark_used(&node, newest);
    }

    cache::BlobRef book(const File& file) {
        return tree_.ledger().book_file(file.name, file.head->from, file.head->to, file.head->file_bytes());
    }

    static void mark_used(Node* last, const File& file) {
        for (Node* node = last; node != nullptr; node = node->parent) {
            node->last_used = std::max(node->last_used, file.last_used);
            node->in_conversation = node->in_conversation || file.head->in_conversation;
        }
    }

    cache::PrefixTree& tree_;
    std::set<Scope> scopes_;
    std::set<int> positions_;  // Where files hang.
    std::unordered_map<Digest, std::vector<File>> by_anchor_;
    std::vector<Pending> spans_;
    std::unordered_map<Node*, std::vector<File>> parts_;
};

bool fits(const store::Head& head, const StateShape& shape, int cells) {
    if (head.from < 0 || head.from > head.to || head.to > cells) return false;
    const int rows = head.to - head.from;
    if (head.kind == store::Kind::checkpoint)
        return shape.needs_checkpoints() && head.to > 0 && (rows > 0 || shape.window <= 1);
    const std::size_t least_bytes = shape.span.of(rows) - shape.head_rows.of(rows);
    return !head.tokens.empty() && count(head.tokens) <= rows && head.state_bytes >= least_bytes;
}

}  // namespace

void adopt(cache::PrefixTree& tree, std::vector<store::Listed> files, int cells) {
    std::ranges::sort(files, {}, &store::Listed::last_used);
    // At the start, the files' times stand in for the requests that used them. Later ones are news.
    const bool at_start = tree.now() == 0;
    Adoption adoption(tree);
    double tick_began = std::numeric_limits<double>::lowest();
    for (store::Listed& file : files) {
        if (!fits(*file.head, tree.shape(), cells)) continue;
        if (at_start && file.last_used - tick_began > kSameRequestSeconds) {
            tick_began = file.last_used;
            tree.tick();
        }
        adoption.offer({.name = std::move(file.name), .head = std::move(file.head), .last_used = tree.now()});
    }
    adoption.run();
}

}  // namespace reprise::scheduler
