#include "kv/rebuild_from_disk.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <set>
#include <unordered_map>

#include "kv/prefix_hash.h"

namespace reprise::kv {
namespace {

using cache::Node;

// Files that were last used within this time of each other count as used by one request.
constexpr double kSameRequestSeconds = 1;

struct File {
    std::string name;
    std::shared_ptr<const store::FileHeader> header;
    cache::Tick last_used = 0;
};

class Rebuild {
public:
    explicit Rebuild(cache::PrefixTree& tree) : tree_(tree) {}

    void offer(File file) {
        const store::FileHeader& header = *file.header;
        const bool is_block = header.kind == store::Kind::block;
        positions_.insert(is_block ? header.from : header.to);
        if (is_block && header.from == 0) scopes_.insert(header.scope);
        by_hash_[header.prefix_hash].push_back(std::move(file));
    }

    void run() {
        for (const Scope& scope : scopes_) arrive(tree_.root(scope), 0, PrefixHash({scope, {}}));
        while (!blocks_.empty()) {
            const Pending block = std::move(blocks_.back());
            blocks_.pop_back();
            add_block(block);
        }
        for (const auto& [node, parts] : parts_) add_checkpoint(*node, parts);
    }

private:
    struct Pending {
        File file;
        const Node* above;
        PrefixHash prefix_hash;
    };

    // Takes the files whose prefix ends at `position`, on the path to `below`.
    void arrive(const Node* below, int position, const PrefixHash& prefix_hash) {
        const auto found = by_hash_.extract(prefix_hash.digest());
        if (found.empty()) return;
        const Node* node = tree_.node_ending_at(below, position);
        for (File& file : found.mapped()) {
            if (file.header->kind == store::Kind::block && file.header->from == position) {
                blocks_.push_back({.file = std::move(file), .above = node, .prefix_hash = prefix_hash});
            } else if (file.header->kind == store::Kind::checkpoint && file.header->to == position) {
                parts_[node].push_back(std::move(file));
            }
        }
    }

    void add_block(const Pending& block) {
        const store::FileHeader& header = *block.file.header;
        const Node* last = tree_.adopt_block(block.above, header.tokens, {block.file.last_used, header.in_conversation},
                                             [&] { return book(block.file); });

        PrefixHash prefix_hash = block.prefix_hash;
        int reached = header.from;
        for (auto next = positions_.upper_bound(reached); next != positions_.end() && *next <= last->end(); ++next) {
            prefix_hash.advance(TokenSpan(header.tokens).subspan(reached - header.from, *next - reached));
            reached = *next;
            arrive(last, reached, prefix_hash);
        }
    }

    // A window may lie in several parts, which end at nodes further up.
    void add_checkpoint(const Node& node, const std::vector<File>& own) {
        if (node.disk.checkpoint) return;
        const auto from = [](const File& part) { return part.header->from; };
        std::vector<const File*> chain = {&*std::ranges::min_element(own, {}, from)};
        for (const Node* above = &node; from(*chain.back()) > tree_.shape().window_start(node.end());) {
            while (above->end() > from(*chain.back())) above = above->parent;
            const auto earlier = parts_.find(above);
            if (above->end() != from(*chain.back()) || earlier == parts_.end()) return;
            chain.push_back(&*std::ranges::min_element(earlier->second, {}, from));
        }

        const File& newest = *chain.front();
        cache::Checkpoint checkpoint{.parts = {},
                                     .reuse_probability = newest.header->reuse_probability,
                                     .lasting = newest.header->lasting,
                                     .last_used = newest.last_used};
        for (const File* part : std::views::reverse(chain)) checkpoint.parts.push_back(book(*part));
        tree_.adopt_checkpoint(&node, std::move(checkpoint), newest.header->in_conversation);
    }

    cache::BlobRef book(const File& file) {
        return tree_.accounting().book_file(file.name, file.header->from, file.header->to, file.header->file_bytes());
    }

    cache::PrefixTree& tree_;
    std::set<Scope> scopes_;
    std::set<int> positions_;  // The files' prefixes end at these.
    std::unordered_map<Digest, std::vector<File>> by_hash_;
    std::vector<Pending> blocks_;
    std::unordered_map<const Node*, std::vector<File>> parts_;
};

bool fits(const store::FileHeader& header, const StateShape& shape, int cells) {
    if (header.from < 0 || header.from > header.to || header.to > cells) return false;
    const int size = header.to - header.from;
    if (header.kind == store::Kind::checkpoint)
        return shape.needs_checkpoints() && header.to > 0 && (size > 0 || shape.window <= 1);
    const std::size_t min_bytes = shape.block.of(size) - shape.head_kv.of(size);
    return !header.tokens.empty() && count(header.tokens) <= size && header.state_bytes >= min_bytes;
}

}  // namespace

void rebuild_from_disk(cache::PrefixTree& tree, std::vector<store::Listed> files, int cells) {
    std::ranges::sort(files, {}, &store::Listed::last_used);
    // At the start, the files' times stand in for the requests that used them. Files that appear later count as used
    // now.
    const bool at_start = tree.now() == 0;
    Rebuild rebuild(tree);
    double tick_began = std::numeric_limits<double>::lowest();
    for (store::Listed& file : files) {
        if (!fits(*file.header, tree.shape(), cells)) continue;
        if (at_start && file.last_used - tick_began > kSameRequestSeconds) {
            tick_began = file.last_used;
            tree.tick();
        }
        rebuild.offer({.name = std::move(file.name), .header = std::move(file.header), .last_used = tree.now()});
    }
    rebuild.run();
}

}  // namespace reprise::kv
