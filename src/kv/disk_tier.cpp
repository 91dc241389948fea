#include "kv/disk_tier.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "kv/host_state.h"
#include "kv/rebuild_from_disk.h"

namespace reprise::kv {
namespace {

// Each write pins its state in RAM until it ends.
constexpr std::size_t kMaxWrites = 4;
// A write counts as stalled after this long, plus the time that a slow hard disk would take for it.
constexpr double kStallSeconds = 2;
constexpr double kSlowBytesPerSecond = 50e6;

const cache::Node* child_with_same_block(const cache::Node& node) {
    for (const cache::Node* child : std::views::values(node.children)) {
        if (child->ram.block == node.ram.block) return child;
    }
    return nullptr;
}

}  // namespace

DiskTier::DiskTier(const Settings& settings, cache::PrefixTree& tree, const cache::CostMeter& meter, int cells)
    : disk_(settings.disk),
      tree_(tree),
      meter_(meter),
      cells_(cells),
      ram_budget_(settings.ram_bytes),
      policy_(tree, settings.ram_bytes) {
    if (disk_ == nullptr) return;
    clock_ = disk_->now();
    tree.observe_unwritten([this](const cache::Node& node) { policy_.consider(node); });
    take_listing(true);
}

DiskTier::~DiskTier() {
    for (const Write& write : writes_) disk_->await_write(write.written, std::nullopt);
}

void DiskTier::take_listing(bool even_unchanged) {
    if (disk_ == nullptr) return;
    collect();
    std::optional<std::vector<store::Listed>> files = disk_->changed_listing(even_unchanged);
    if (!files) return;
    std::unordered_set<std::string> names;
    for (const store::Listed& file : *files) names.insert(file.name);
    tree_.evict_files([&](const std::string& name) { return !names.contains(name); });
    rebuild_from_disk(tree_, std::move(*files), cells_);
    policy_.consider_all();
    keep_budget();
}

void DiskTier::keep_budget() {
    tree_.evict_down_to(disk_->budget(), cache::Tier::disk, meter_.costs());
    collect();
}

void DiskTier::collect() {
    if (disk_ == nullptr) return;
    const double now = disk_->now();
    policy_.pass_time(now - std::exchange(clock_, now));
    while (!writes_.empty() && writes_.front().written.wait_for(Timeout(0)) == std::future_status::ready) {
        Write write = std::move(writes_.front());
        writes_.pop_front();
        oldest_began_ = now;
        bytes_in_flight_ -= write.source.get()->bytes;
        write.file.get()->source.reset();
        if (write.written.get()) continue;
        tree_.discard(write.file.get());
        policy_.consider_all();
    }
    for (const std::string& name : tree_.accounting().take_dropped()) disk_->remove(name);
}

// Parents come last and so look newer. Whoever trims the folder by time then starts at the leaves.
void DiskTier::touch(const cache::Node* tip) {
    std::vector<std::string> names;
    const auto add = [&](const cache::BlobRef& blob) {
        if (blob && (names.empty() || names.back() != blob->file)) names.push_back(blob->file);
    };
    for (const cache::Node* node = tip; !node->is_root(); node = node->parent) {
        if (node->disk.checkpoint) std::ranges::for_each(node->disk.checkpoint->parts, add);
        add(node->disk.block);
    }
    if (!names.empty() && !is_stalled()) disk_->touch(std::move(names));
}

bool DiskTier::is_ready() const {
    return disk_ != nullptr && writes_.size() < kMaxWrites && disk_->takes_writes() && !is_stalled();
}

bool DiskTier::is_stalled() const {
    if (writes_.empty()) return false;
    const auto bytes = static_cast<double>(writes_.front().source.get()->bytes);
    return disk_->now() - oldest_began_ > kStallSeconds + (bytes / kSlowBytesPerSecond);
}

bool DiskTier::write_next() {
    collect();
    return is_ready() && start(policy_.next(meter_.costs()));
}

// Pinned state makes no room, so half of the RAM is left for eviction to choose from.
bool DiskTier::write_now(const cache::Node& node) {
    const bool may_queue = is_ready() || (is_writing() && disk_->takes_writes() && bytes_in_flight_ < ram_budget_ / 2);
    return may_queue && start(policy_.next_for(node, meter_.costs()));
}

bool DiskTier::start(const std::optional<cache::Writeback>& writeback) {
    if (!writeback) return false;
    std::vector<Booking> bookings =
        writeback->is_checkpoint ? book_checkpoint(*writeback->node) : book_block(*writeback->node);
    keep_budget();
    std::erase_if(bookings, [](const Booking& booking) { return booking.file.expired(); });
    if (bookings.empty()) return true;
    policy_.charge(*writeback);
    if (writes_.empty()) oldest_began_ = disk_->now();
    for (Booking& booking : bookings) {
        cache::Pin file(booking.file.lock());
        file.get()->source = booking.source;
        bytes_in_flight_ += booking.source->bytes;
        writes_.push_back({.source = cache::Pin(booking.source),
                           .file = std::move(file),
                           .written = disk_->write(std::move(booking.header), state_of(*booking.source))});
    }
    // After a whole block more of the same path is to come.
    const cache::Blob& last = *bookings.back().source;
    if (writeback->is_checkpoint || last.to - last.from < tree_.longest_block()) touch(writeback->node);
    return true;
}

cache::BlobRef DiskTier::book(store::FileHeader header, const cache::BlobRef& source, std::vector<Booking>& bookings) {
    header.from = source->from;
    header.to = source->to;
    header.state_bytes = state_of(*source).size();
    const std::string name = header.name();
    const bool is_new = !tree_.accounting().has_file(name);
    cache::BlobRef file = tree_.accounting().book_file(name, header.from, header.to, header.file_bytes());
    source->on_disk_as = file;
    if (is_new) bookings.push_back({.header = std::move(header), .source = source, .file = file});
    return file;
}

Path DiskTier::follow_to(const cache::Node& last) {
    prefix_hasher_.begin(tree_.radix_tree().scope_of(&last));
    for (const cache::Node* node : cache::path_to(&last)) prefix_hasher_.follow(node->tokens);
    return prefix_hasher_.path();
}

std::vector<DiskTier::Booking> DiskTier::book_block(const cache::Node& first) {
    const cache::Node* last = &first;
    while (const cache::Node* child = child_with_same_block(*last)) last = child;
    const Path path = follow_to(*last);
    const int from = first.ram.block->from;

    std::vector<Booking> bookings;
    const cache::BlobRef file = book({.kind = store::Kind::block,
                                      .scope = path.scope,
                                      .prefix_hash = prefix_hasher_.hash_at(from),
                                      .tokens = Tokens(path.tokens.begin() + from, path.tokens.end()),
                                      .in_conversation = last->in_conversation},
                                     first.ram.block, bookings);
    tree_.add_block_copy(last, file);
    return bookings;
}

std::vector<DiskTier::Booking> DiskTier::book_checkpoint(const cache::Node& node) {
    const Path path = follow_to(node);
    std::vector<Booking> bookings;
    if (!node.ram.checkpoint) return bookings;
    cache::Checkpoint files = *node.ram.checkpoint;
    for (cache::BlobRef& part : files.parts) {
        const bool is_own = part->to == node.end();
        part = book({.kind = store::Kind::checkpoint,
                     .scope = path.scope,
                     .prefix_hash = prefix_hasher_.hash_at(part->to),
                     .reuse_probability = is_own ? files.reuse_probability : 0,
                     .lasting = is_own && files.lasting,
                     .in_conversation = node.in_conversation},
                    part, bookings);
    }
    tree_.add_checkpoint_copy(&node, std::move(files));
    return bookings;
}

bool DiskTier::await_write(Timeout timeout) {
    if (writes_.empty()) return false;
    disk_->await_write(writes_.front().written, timeout);
    collect();
    return true;
}

}  // namespace reprise::kv
