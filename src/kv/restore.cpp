#include "kv/restore.h"

#include <algorithm>

#include "kv/saved_state.h"

namespace reprise::kv {
namespace {

constexpr std::size_t kReadAhead = 4;

}  // namespace

Restore::Restore(cache::RestorePlan plan) : plan_(std::move(plan)) {
    for (cache::BlobRef& blob : plan_.blobs()) items_.push_back({.blob = cache::Pin(std::move(blob))});
}

bool Restore::reads_disk() const {
    return std::ranges::any_of(items_, [](const Item& item) { return item.blob.get()->on_disk(); });
}

bool Restore::awaits_write() const {
    return std::ranges::any_of(items_, [](const Item& item) { return item.blob.get()->unwritten; });
}

const cache::Blob* Restore::suspect() const {
    return items_.empty() ? nullptr : items_[std::min(next_, items_.size() - 1)].blob.get();
}

engine::Saved Restore::Item::saved(int to) const {
    return {.from = blob.get()->from, .to = to, .bytes = buffer ? buffer->bytes() : state_of(*blob.get())};
}

void Restore::read_ahead(store::Disk* disk) {
    for (; asked_ < std::min(items_.size(), next_ + kReadAhead); ++asked_) {
        const cache::Blob* blob = items_[asked_].blob.get();
        if (blob->on_disk()) items_[asked_].read = disk->read(blob->file);
    }
}

Loading Restore::advance(engine::Context& context, int sequence, store::Disk* disk, cache::CostMeter& meter,
                         Timeout timeout) {
    // A disk that keeps up must not hold up other requests until the end.
    for (std::size_t files = 0; next_ < items_.size(); ++next_) {
        read_ahead(disk);
        Item& item = items_[next_];
        if (item.read.valid()) {
            if (++files > kReadAhead || !disk->await_read(item.read, timeout)) return Loading::waiting;
            const store::Loaded loaded = item.read.get();
            if (!loaded.state) return Loading::failed;
            item.buffer = loaded.state;
            meter.record_read(item.blob.get()->bytes, loaded.seconds);
        }
        if (next_ >= plan_.blocks.size()) continue;
        context.append_block(sequence, item.saved(plan_.blocks[next_].to));
        item.buffer.reset();
    }

    std::vector<engine::Saved> checkpoint;
    for (const Item& part : std::span(items_).subspan(plan_.blocks.size()))
        checkpoint.push_back(part.saved(part.blob.get()->to));
    context.finish_restore(sequence, plan_.length, checkpoint);
    return Loading::done;
}

}  // namespace reprise::kv
