#include "scheduler/stash.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "base/stopwatch.h"

namespace reprise::scheduler {
namespace {

// What a blob holds. The state of further contexts, such as an MTP head's, belongs beside `state`.
struct Content {
    std::shared_ptr<store::Buffer> buffer;
    std::span<const std::byte> state;
};

// A span is the unit of eviction, and of the idle work that a new request may have to wait for.
int longest_span(const StateShape& shape, std::size_t budget) {
    const std::size_t bytes = std::min(std::size_t{32} << 20U, budget / 16);
    return static_cast<int>(std::clamp<std::size_t>(bytes / std::max<std::size_t>(1, shape.span.per_token), 64, 4096));
}

engine::Saved saved(const cache::Blob& blob, int to) {
    if (!blob.content) throw std::logic_error("state that was never copied");
    return {.from = blob.from, .to = to, .bytes = static_cast<const Content*>(blob.content.get())->state};
}

std::vector<cache::BlobRef> blobs_of(const cache::Plan& plan) {
    std::vector<cache::BlobRef> blobs = plan.checkpoint;
    for (const auto& rows : plan.spans) blobs.push_back(rows.span);
    return blobs;
}

}  // namespace

Stash::Stash(engine::Context& context, cache::CostMeter& meter, std::size_t budget)
    : context_(context), meter_(meter), pool_(budget), tree_(context.shape(), longest_span(context.shape(), budget)) {}

// `copy` fills a buffer and returns the bytes it used.
template <class Copy>
void Stash::fill(const cache::BlobRef& blob, const Copy& copy) {
    try {
        const Stopwatch watch;
        const auto buffer = pool_.take(blob->bytes);
        blob->content = std::make_shared<Content>(Content{buffer, buffer->bytes().first(copy(buffer->bytes()))});
        meter_.record_copy(blob->bytes, watch.seconds());
    } catch (const std::exception& error) {
        spdlog::warn("the state of tokens {} to {} is not kept: {}", blob->from, blob->to, error.what());
        tree_.discard(blob.get());
    }
}

void Stash::fill_span(int sequence, const cache::BlobRef& span) {
    fill(span, [&](std::span<std::byte> out) {
        context_.save_span(sequence, span->from, span->to, out);
        return out.size();
    });
}

bool Stash::checkpoint(int sequence, cache::Node* tip, const cache::Mark& mark) {
    if (!context_.shape().needs_checkpoints() || !context_.can_rewind(sequence, mark.position)) return false;
    copy_held();
    const std::weak_ptr<cache::Blob> part = tree_.add_checkpoint(tip, mark);
    tree_.evict_down_to(pool_.budget());
    const cache::BlobRef kept = part.lock();
    if (!kept) return false;
    context_.hold_checkpoint(sequence, kept->from, kept->to);
    held_ = part;
    return true;
}

bool Stash::copy_held() {
    const auto held = std::exchange(held_, std::nullopt);
    if (!held) return false;
    if (const cache::BlobRef part = held->lock()) {
        fill(part, [&](std::span<std::byte> out) { return context_.save_held(out); });
    }
    context_.drop_held();
    return true;
}

void Stash::leave(int sequence, cache::Node* tip) {
    copy_held();
    const auto spans = tree_.leave(tip);
    tree_.evict_down_to(pool_.budget());
    for (const auto& span : spans) {
        if (const cache::BlobRef kept = span.lock()) fill_span(sequence, kept);
    }
}

bool Stash::can_keep(const cache::Node* tip) const {
    const StateShape& shape = context_.shape();
    return tree_.unsaved_bytes(tip) + shape.whole_checkpoint_bytes() <= std::max(free_bytes(), pool_.budget() / 2);
}

bool Stash::save_ahead(int sequence, cache::Node* tip) {
    copy_held();
    const cache::BlobRef span = tree_.add_span(tip, free_bytes());
    if (span) fill_span(sequence, span);
    return span && span->content;
}

void Stash::shield(const cache::Plan& plan, bool on) {
    for (const cache::BlobRef& blob : blobs_of(plan)) blob->in_use = on;
}

bool Stash::restore(int sequence, int donor, const cache::Plan& plan) {
    copy_held();
    try {
        engine::Restoration restoration{
            .length = plan.length, .donor = donor, .lent = plan.lent, .spans = {}, .checkpoint = {}};
        for (const auto& rows : plan.spans) restoration.spans.push_back(saved(*rows.span, rows.to));
        for (const auto& part : plan.checkpoint) restoration.checkpoint.push_back(saved(*part, part->to));
        context_.restore(sequence, restoration);
        return true;
    } catch (const std::exception& error) {
        spdlog::warn("the state at token {} is dropped: {}", plan.length, error.what());
        context_.clear(sequence);
        for (const cache::BlobRef& blob : blobs_of(plan)) tree_.discard(blob.get());
        return false;
    }
}

bool Stash::prepare_buffer() {
    const StateShape& shape = context_.shape();
    try {
        return shape.recurrent && pool_.prepare(shape.whole_checkpoint_bytes());
    } catch (const std::bad_alloc&) {
        return false;
    }
}

}  // namespace reprise::scheduler
