#include "kv/device_tier.h"

#include <algorithm>
#include <cmath>

namespace reprise::kv {
namespace {

bool is_uncopied(const DeviceTier::Piece& piece) {
    const cache::BlobRef blob = piece.blob.lock();
    return blob && !blob->content;
}

}  // namespace

int DeviceTier::vacancies() const {
    int vacant = 0;
    for (int spare = 1; spare < count(held_); ++spare) vacant += piece_in(spare) ? 0 : 1;
    return vacant;
}

std::size_t DeviceTier::bytes() const {
    std::size_t total = 0;
    for (const Held& held : held_) {
        for (const Piece& piece : held.pieces) total += is_uncopied(piece) ? piece.blob.lock()->bytes : 0;
    }
    return total;
}

// A free spare counts as the oldest.
template <class Predicate>
std::optional<int> DeviceTier::oldest(const Predicate& eligible) const {
    std::optional<int> found;
    for (int spare = 0; spare < count(held_); ++spare) {
        if (eligible(spare) && (!found || held_[spare].number < held_[*found].number)) found = spare;
    }
    return found;
}

std::optional<double> DeviceTier::loss_if_dropped(int spare, const cache::Placement& placement) const {
    const Held& held = held_[spare];
    const cache::Node* node = held.checkpoint ? tree_.radix_tree().find(*held.checkpoint) : nullptr;
    if (node == nullptr || !node->ram.checkpoint) return std::nullopt;
    // A restore that has pinned the last part needs it, and so does a later checkpoint that shares it.
    if (held.pieces.back().blob.use_count() != 1) return std::nullopt;
    return placement.loss_if_dropped(node->ram.checkpoint->reuse_probability,
                                     node->end() - cache::PrefixTree::last_checkpoint(node->parent));
}

// Returns whether the spare is free then.
bool DeviceTier::drop(int spare) {
    tree_.drop_checkpoint(held_[spare].checkpoint.value_or(0));
    sweep();
    return held_[spare].pieces.empty();
}

std::optional<int> DeviceTier::vacate_extra(const cache::Placement& placement) {
    sweep();
    if (const std::optional<int> copied = oldest([&](int spare) { return spare > 0 && !piece_in(spare); })) {
        release(*copied);
        return copied;
    }
    std::optional<int> cheapest;
    double least = INFINITY;
    for (int spare = 1; spare < count(held_); ++spare) {
        const double loss = loss_if_dropped(spare, placement).value_or(INFINITY);
        if (loss < least) std::tie(cheapest, least) = std::pair(spare, loss);
    }
    return cheapest && drop(*cheapest) ? cheapest : std::nullopt;
}

bool DeviceTier::vacate_first(const cache::Placement& placement) {
    sweep();
    return held_[0].pieces.empty() || (loss_if_dropped(0, placement) && drop(0));
}

void DeviceTier::hold_checkpoint(int spare, int sequence, const cache::Node& node, const Blobs& parts) {
    // An extra spare takes the whole window, so that the sequence can return to it.
    const int from = spare == 0 ? parts.front().lock()->from : context_.shape().window_start(node.end());
    context_.hold_checkpoint(spare, sequence, from, node.end());
    hold(spare, sequence, {.checkpoint = node.id}, parts);
}

void DeviceTier::hold_blocks(int spare, int sequence, const Blobs& blocks) {
    context_.hold_kv(spare, sequence, blocks.front().lock()->from, blocks.back().lock()->to);
    hold(spare, sequence, {}, blocks);
}

void DeviceTier::hold(int spare, int sequence, Held held, const Blobs& blobs) {
    for (const auto& each : blobs) {
        const cache::BlobRef blob = each.lock();
        held.pieces.push_back({.spare = spare, .blob = blob, .runs = context_.runs(sequence, blob->from, blob->to)});
    }
    held.time = tree_.now();
    held.number = ++holds_;
    held_[spare] = std::move(held);
}

std::optional<DeviceTier::Piece> DeviceTier::piece_in(int spare) const {
    const auto found = std::ranges::find_if(held_[spare].pieces, is_uncopied);
    return found == held_[spare].pieces.end() ? std::nullopt : std::optional(*found);
}

std::optional<DeviceTier::Piece> DeviceTier::next_piece(cache::Tick time) const {
    const std::optional<int> spare = oldest([&](int each) { return held_[each].time < time && piece_in(each); });
    return spare ? piece_in(piece_in(0) ? 0 : *spare) : std::nullopt;
}

std::optional<DeviceTier::Piece> DeviceTier::piece_of(const cache::Blob& blob) const {
    for (const Held& held : held_) {
        for (const Piece& piece : held.pieces) {
            if (piece.blob.lock().get() == &blob && is_uncopied(piece)) return piece;
        }
    }
    return std::nullopt;
}

std::optional<int> DeviceTier::spare_for(int sequence, const cache::Blob& last_part) const {
    return oldest([&](int spare) {
        const std::vector<Piece>& pieces = held_[spare].pieces;
        return !pieces.empty() && pieces.back().blob.lock().get() == &last_part &&
               context_.can_restore_from(sequence, spare);
    });
}

std::optional<int> DeviceTier::spare_with_cells() const {
    const std::optional<int> copied =
        oldest([&](int spare) { return context_.takes_cells(spare) && !piece_in(spare); });
    return copied ? copied : oldest([&](int spare) { return context_.takes_cells(spare); });
}

void DeviceTier::sweep() {
    for (int spare = 0; spare < count(held_); ++spare) {
        const Held& held = held_[spare];
        if (held.pieces.empty() || piece_in(spare)) continue;
        if (spare == 0 || !held.checkpoint || held.pieces.back().blob.expired()) release(spare);
    }
}

void DeviceTier::release(int spare) {
    if (!std::exchange(held_[spare], {}).pieces.empty()) context_.drop_held(spare);
}

void DeviceTier::forget(const cache::Blob& blob) {
    for (Held& held : held_) {
        for (Piece& piece : held.pieces) {
            if (piece.blob.lock().get() == &blob) piece.blob.reset();
        }
    }
}

void DeviceTier::release_checkpoints() {
    for (int spare = 0; spare < count(held_); ++spare) {
        if (held_[spare].checkpoint) release(spare);
    }
}

}  // namespace reprise::kv
