#include "kv/restore.h"

#include <algorithm>

#include "kv/host_state.h"

namespace reprise::kv {
namespace {

constexpr std::size_t kReadAhead = 4;

bool is_read(const std::future<store::Loaded>& read, store::Disk* disk, Timeout timeout) {
    return disk != nullptr ? disk->await_read(read, timeout) : read.wait_for(timeout) == std::future_status::ready;
}

}  // namespace

Restore::Restore(cache::RestorePlan plan, Read read) : plan_(std::move(plan)), read_(std::move(read)) {
    for (const cache::BlobRef& blob : plan_.blobs()) {
        const cache::BlobRef in_ram = blob->source.lock();
        items_.push_back({.planned = cache::Pin(blob), .source = cache::Pin(in_ram ? in_ram : blob)});
    }
}

bool Restore::reads_disk() const {
    return std::ranges::any_of(items_, [](const Item& item) { return item.source.get()->on_disk(); });
}

const cache::Blob* Restore::suspect() const {
    return items_.empty() ? nullptr : items_[std::min(next_, items_.size() - 1)].planned.get();
}

engine::Saved Restore::Item::saved(int to) const {
    return {.from = source.get()->from, .to = to, .bytes = buffer ? buffer->bytes() : state_of(*source.get())};
}

void Restore::read_ahead() {
    for (; asked_ < std::min(items_.size(), next_ + kReadAhead); ++asked_) {
        const cache::Blob* blob = items_[asked_].source.get();
        if (blob->on_disk()) items_[asked_].read = read_(*blob);
    }
}

RestoreStatus Restore::advance(engine::Context& context, int sequence, const Sources& sources, cache::CostMeter& meter,
                               Timeout timeout) {
    // A disk that keeps up must not hold up other requests until the end.
    for (std::size_t files = 0; next_ < items_.size(); ++next_) {
        read_ahead();
        Item& item = items_[next_];
        if (item.read.valid()) {
            if (++files > kReadAhead || !is_read(item.read, sources.disk, timeout)) return RestoreStatus::waiting;
            const store::Loaded loaded = item.read.get();
            if (!loaded.state) return RestoreStatus::failed;
            item.buffer = loaded.state;
            meter.record_read(item.source.get()->bytes, loaded.seconds);
        }
        if (next_ >= plan_.blocks.size()) continue;
        context.append_block(sequence, item.saved(plan_.blocks[next_].to));
        item.buffer.reset();
    }

    if (sources.spare) {
        context.finish_restore_from(sequence, *sources.spare);
        return RestoreStatus::done;
    }
    std::vector<engine::Saved> checkpoint;
    for (const Item& part : std::span(items_).subspan(plan_.blocks.size()))
        checkpoint.push_back(part.saved(part.source.get()->to));
    context.finish_restore(sequence, plan_.length, checkpoint);
    return RestoreStatus::done;
}

}  // namespace reprise::kv
