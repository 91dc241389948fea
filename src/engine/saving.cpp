// The methods of Context that hold state in spare sequences, and copy it to the host.
#include <ggml-backend.h>

#include <algorithm>

#include "engine/context.h"
#include "engine/runtime.h"

namespace reprise::engine {

std::size_t Context::save_block(int sequence, int from, int to, std::span<std::byte> out) {
    require(from < to && to <= length(sequence), "a KV block that cannot be saved");
    return shape_.whole ? 0 : write_block(sequence, from, to, out);
}

// `source` is a sequence or an extra spare.
std::size_t Context::write_block(int source, int from, int to, std::span<std::byte> out) {
    require(!held_[0], "a KV block for a spare that is not free");
    const std::size_t size = shape_.block.of(to - from) - shape_.head_kv.of(to - from);
    try {
        isolate_kv(source, from, to);
        if (handle_.save(spare_, out, Part::all) != size) throw Error("cannot save a KV block");
    } catch (...) {
        empty_first_spare();
        throw;
    }
    empty_first_spare();
    return size + (head_ ? head_->save_kv(source, from, to, out.subspan(size)) : 0);
}

// Leaves the first spare with the full-attention KV of [from, to) and nothing else. No KV is copied.
void Context::isolate_kv(int source, int from, int to) {
    share(source, source, spare_, from, to);
    if (shape_.window > 0)
        handle_.load(spare_, distant_state_, Part::checkpoint);  // An empty window would load as no change.
    if (shape_.recurrent) handle_.load(spare_, empty_state_, Part::checkpoint);
    if (shape_.window > 0) handle_.remove(spare_, limit());
}

std::size_t Context::save_checkpoint(int sequence, int from, int to, std::span<std::byte> out) {
    require(can_rewind(sequence, to), "a checkpoint of a state that is gone");
    return write_checkpoint(sequence, from, to, pending_at(sequence, to), out);
}

// The draft head's part of a checkpoint at `to`. It has none for a position that the sequence has passed.
std::span<const std::byte> Context::pending_at(int sequence, int to) const {
    return head_ && to == length(sequence) ? head_->pending(sequence) : std::span<const std::byte>();
}

// `source` is a sequence or any spare.
std::size_t Context::write_checkpoint(int source, int from, int to, std::span<const std::byte> pending,
                                      std::span<std::byte> out) {
    // Only a window needs cutting to the range. Sharing recurrent state would lose a rollback.
    const bool is_cut = shape_.window > 0 && source != spare_;
    require(!is_cut || !held_[0], "a window for a spare that is not free");
    if (is_cut) share(source, source, spare_, from, to);
    const std::size_t size = handle_.save(is_cut ? spare_ : source, out, checkpoint_part());
    if (is_cut) empty_first_spare();
    if (size == 0 || size + pending.size() > out.size()) throw Error("cannot save a checkpoint");
    std::ranges::copy(pending, out.subspan(size).begin());
    return size + pending.size();
}

void Context::hold_checkpoint(int spare, int sequence, int from, int to) {
    require(can_hold_checkpoint(sequence) && can_rewind(sequence, to), "a checkpoint of a state that is gone");
    const std::span<const std::byte> pending = pending_at(sequence, to);
    hold(spare, {.sequence = sequence,
                 .from = from,
                 .to = to,
                 .is_checkpoint = true,
                 .pending = {pending.begin(), pending.end()}});
}

void Context::hold_kv(int spare, int sequence, int from, int to) {
    require(spare > 0 && !held_[spare] && from < to && to <= length(sequence), "KV that cannot be held");
    if (head_) head_->hold_kv(spare_ + spare, sequence, from, to);
    hold(spare, {.sequence = sequence, .from = from, .to = to});
}

void Context::hold(int spare, Held held) {
    require(!held_[spare], "a spare that is not free");
    // Recurrent state is shared whatever the range, and the engine copies it when the sequence next writes.
    share(held.sequence, held.sequence, spare_ + spare, held.from, held.to);
    ledger_.hold(held.sequence, spare_ + spare, held.from, held.to);
    positions_[spare_ + spare] = positions_[held.sequence];
    held_[spare] = std::move(held);
}

std::size_t Context::save_held(int spare, int from, int to, std::span<std::byte> out) {
    const std::optional<Held>& held = held_[spare];
    if (!held || from < held->from || to > held->to || (spare == 0 && to - from != held->to - held->from))
        throw std::logic_error("state that is not held");
    if (!held->is_checkpoint) return write_block(spare_ + spare, from, to, out);
    return write_checkpoint(spare_ + spare, from, to, to == held->to ? held->pending : std::span<const std::byte>(),
                            out);
}

void Context::drop_held(int spare) {
    if (shape_.whole) return;
    handle_.remove(spare_ + spare, 0);
    if (head_ && spare > 0) head_->drop_held(spare_ + spare);
    ledger_.release(spare_ + spare);
    held_[spare].reset();
}

std::shared_ptr<std::byte> Context::allocate_pinned(std::size_t size) const {
    const Footprint uses = memory_use();
    const auto most = std::ranges::max_element(uses, {}, [](const auto& use) { return use.second.state; });
    ggml_backend_dev_t device = most == uses.end() ? nullptr : ggml_backend_dev_by_name(most->first.c_str());
    ggml_backend_buffer_type_t type = device == nullptr ? nullptr : ggml_backend_dev_host_buffer_type(device);
    if (type == nullptr) return nullptr;
    const std::shared_ptr<ggml_backend_buffer> buffer(ggml_backend_buft_alloc_buffer(type, size),
                                                      ggml_backend_buffer_free);
    // A back end that cannot pin any more gives ordinary memory, of another type.
    if (!buffer || ggml_backend_buffer_get_type(buffer.get()) != type) return nullptr;
    return {buffer, static_cast<std::byte*>(ggml_backend_buffer_get_base(buffer.get()))};
}

void Context::empty_first_spare() const {
    if (!shape_.whole) handle_.remove(spare_, 0);
}

}  // namespace reprise::engine
