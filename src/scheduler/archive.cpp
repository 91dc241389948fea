#include "scheduler/archive.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "scheduler/adoption.h"
#include "scheduler/saved_state.h"

namespace reprise::scheduler {
namespace {

// Each keeps its state in RAM until it ends.
constexpr std::size_t kMostWrites = 4;

cache::Node* child_with_same_span(const cache::Node& node) {
    for (cache::Node* child : std::views::values(node.children)) {
        if (child->ram.span == node.ram.span) return child;
    }
    return nullptr;
}

}  // namespace

Archive::Archive(store::Disk* disk, cache::PrefixTree& tree, const cache::CostMeter& meter, int cells)
    : disk_(disk), tree_(tree), meter_(meter), cells_(cells), clock_(disk != nullptr ? disk->now() : 0) {
    take_listing(true);
}

Archive::~Archive() {
    for (const Write& write : writes_) disk_->await_write(write.written, std::nullopt);
}

void Archive::take_listing(bool even_unchanged) {
    if (disk_ == nullptr) return;
    collect();
    std::optional<std::vector<store::Listed>> files = disk_->changed_listing(even_unchanged);
    if (!files) return;
    std::unordered_set<std::string> names;
    for (const store::Listed& file : *files) names.insert(file.name);
    // What another process has removed counts as evicted, or the two would write and remove it in turn.
    std::vector<cache::Node*> filed = tree_.trie().nodes_with_rows();
    std::erase_if(filed, [](const cache::Node* node) { return !node->disk.span; });
    tree_.discard([&](const cache::Blob& blob) { return blob.on_disk() && !names.contains(blob.file); });
    for (cache::Node* node : filed) {
        if (!node->disk.span) node->disk.span_evicted = tree_.now();
    }
    adopt(tree_, std::move(*files), cells_);
    keep_budget();
}

void Archive::keep_budget() {
    tree_.evict_down_to(disk_->budget(), cache::Tier::disk, meter_.costs());
    collect();
}

void Archive::collect() {
    if (disk_ == nullptr) return;
    while (!writes_.empty() && writes_.front().written.wait_for(Patience(0)) == std::future_status::ready) {
        Write write = std::move(writes_.front());
        writes_.pop_front();
        write.file.get()->unwritten = false;
        if (!write.written.get()) tree_.discard(write.file.get());
    }
    for (const std::string& name : tree_.ledger().take_dropped()) disk_->remove(name);
}

// Parents come last and so look newer: whoever trims by time then starts at the leaves.
void Archive::touch(const cache::Node* tip) {
    std::vector<std::string> names;
    const auto add = [&](const cache::BlobRef& blob) {
        if (blob && (names.empty() || names.back() != blob->file)) names.push_back(blob->file);
    };
    for (const cache::Node* node = tip; !node->is_root(); node = node->parent) {
        if (node->disk.checkpoint) std::ranges::for_each(node->disk.checkpoint->parts, add);
        add(node->disk.span);
    }
    if (!names.empty()) disk_->touch(std::move(names));
}

bool Archive::is_ready() const { return disk_ != nullptr && writes_.size() < kMostWrites && disk_->takes_writes(); }

bool Archive::write_next() {
    collect();
    if (!is_ready()) return false;
    const double now = disk_->now();
    policy_.pass_time(now - std::exchange(clock_, now));
    const std::optional<cache::Filing> filing = policy_.next(tree_, meter_.costs());
    if (!filing) return false;

    std::vector<Booking> bookings = filing->is_checkpoint ? book_checkpoint(*filing->node) : book_span(*filing->node);
    keep_budget();
    std::erase_if(bookings, [](const Booking& booking) { return booking.file.expired(); });
    if (bookings.empty()) return true;
    policy_.charge(*filing);
    for (Booking& booking : bookings) {
        cache::Hold file(booking.file.lock());
        file.get()->unwritten = true;
        writes_.push_back({.source = cache::Hold(booking.source),
                           .file = std::move(file),
                           .written = disk_->write(std::move(booking.head), state_of(*booking.source))});
    }
    // After a whole span more of the same path is to come.
    const cache::Blob& last = *bookings.back().source;
    if (filing->is_checkpoint || last.to - last.from < tree_.longest_span()) touch(filing->node);
    return true;
}

cache::BlobRef Archive::book(store::Head head, const cache::BlobRef& source, std::vector<Booking>& bookings) {
    head.from = source->from;
    head.to = source->to;
    head.state_bytes = state_of(*source).size();
    const std::string name = head.name();
    const bool is_new = !tree_.ledger().has_file(name);
    cache::BlobRef file = tree_.ledger().book_file(name, head.from, head.to, head.file_bytes());
    source->filed = file;
    if (is_new) bookings.push_back({.head = std::move(head), .source = source, .file = file});
    return file;
}

Path Archive::follow_to(const cache::Node& last) {
    trail_.begin(tree_.trie().scope_of(&last));
    for (const cache::Node* node : cache::path_to(&last)) trail_.follow(node->tokens);
    return trail_.path();
}

std::vector<Archive::Booking> Archive::book_span(cache::Node& first) {
    cache::Node* last = &first;
    while (cache::Node* child = child_with_same_span(*last)) last = child;
    const Path path = follow_to(*last);
    const int from = first.ram.span->from;

    std::vector<Booking> bookings;
    const cache::BlobRef file = book({.kind = store::Kind::span,
                                      .scope = path.scope,
                                      .anchor = trail_.anchor_at(from),
                                      .tokens = Tokens(path.tokens.begin() + from, path.tokens.end()),
                                      .in_conversation = last->in_conversation},
                                     first.ram.span, bookings);
    for (cache::Node* node = last; node != first.parent; node = node->parent) node->disk.span = file;
    return bookings;
}

std::vector<Archive::Booking> Archive::book_checkpoint(cache::Node& node) {
    const Path path = follow_to(node);
    std::vector<Booking> bookings;
    node.disk.checkpoint = node.ram.checkpoint;
    if (!node.disk.checkpoint) return bookings;
    for (cache::BlobRef& part : node.disk.checkpoint->parts) {
        const bool is_own = part->to == node.end();
        part = book({.kind = store::Kind::checkpoint,
                     .scope = path.scope,
                     .anchor = trail_.anchor_at(part->to),
                     .chance = is_own ? node.disk.checkpoint->chance : 0,
                     .lasting = is_own && node.disk.checkpoint->lasting,
                     .in_conversation = node.in_conversation},
                    part, bookings);
    }
    return bookings;
}

bool Archive::await_write(std::optional<Patience> patience) {
    if (writes_.empty()) return false;
    disk_->await_write(writes_.front().written, patience);
    collect();
    return true;
}

}  // namespace reprise::scheduler
