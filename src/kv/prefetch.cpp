#include "kv/prefetch.h"

namespace reprise::kv {
namespace {

// With blocks of 32 MiB, that is more than RAM holds.
constexpr std::size_t kMaxQueuedFiles = 4096;

bool is_only_on_disk(const cache::Node& node) { return node.disk.block && !node.ram.block; }

}  // namespace

void Prefetch::add(const cache::Node* tip) {
    const cache::Blob* last = nullptr;
    for (const cache::Node* node = tip; !node->is_root() && node->live == 1; node = node->parent) {
        if (is_only_on_disk(*node) && std::exchange(last, node->disk.block.get()) != node->disk.block.get())
            queue_.push_front(node->id);
    }
    queue_.resize(std::min(queue_.size(), kMaxQueuedFiles));
}

void Prefetch::clear() {
    queue_.clear();
    read_.reset();
}

// Returns the node, if it is still there and lacks its KV in RAM.
const cache::Node* Prefetch::wanting(cache::NodeId id) const {
    const cache::Node* node = tree_.radix_tree().find(id);
    return node != nullptr && node->live == 0 && is_only_on_disk(*node) ? node : nullptr;
}

std::optional<Prefetch::Arrival> Prefetch::advance(Timeout timeout) {
    for (; !read_ && !queue_.empty(); queue_.pop_front()) {
        const cache::Node* node = wanting(queue_.front());
        if (node == nullptr || !node->disk.block->source.expired()) continue;
        read_.emplace(Read{node->id, cache::Pin(node->disk.block), disk_->read(node->disk.block->file)});
    }
    if (!read_ || !disk_->await_read(read_->result, timeout)) return std::nullopt;
    const Arrival arrival{.node = wanting(read_->node), .loaded = read_->result.get()};
    const bool is_wanted = arrival.node != nullptr && arrival.node->disk.block.get() == read_->file.get();
    read_.reset();
    return is_wanted ? std::optional(arrival) : std::nullopt;
}

}  // namespace reprise::kv
