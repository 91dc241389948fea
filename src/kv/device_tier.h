#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "cache/placement.h"
#include "cache/prefix_tree.h"
#include "engine/context.h"

namespace reprise::kv {

// Keeps track of the state that waits in the engine's spare sequences, and decides which of it makes way. It is private
// to kv/, and copies nothing itself.
//
// The tree books such state as it does that in RAM, but its blobs are still empty. A checkpoint stays in an extra spare
// after its copy, until that is needed, so that a request can resume from it with nothing loaded.
class DeviceTier {
public:
    using Blobs = std::vector<std::weak_ptr<cache::Blob>>;

    // An empty blob, and the spare that has its state.
    struct Piece {
        int spare = 0;
        std::weak_ptr<cache::Blob> blob;
        int runs = 0;
    };

    DeviceTier(engine::Context& context, cache::PrefixTree& tree)
        : context_(context), tree_(tree), held_(context.spares()) {}

    bool has_extra_spares() const { return count(held_) > 1; }
    // The extra spares that could take new state with no copy.
    int vacancies() const;
    // The bytes of the empty blobs.
    std::size_t bytes() const;

    // Empties an extra spare, if that takes no copy. It may drop a checkpoint that is not worth one.
    std::optional<int> vacate_extra(const cache::Placement& placement);
    // The same for the first spare. Returns whether it is free.
    bool vacate_first(const cache::Placement& placement);
    // `parts` are the blobs that the checkpoint at the node's end shares with no other.
    void hold_checkpoint(int spare, int sequence, const cache::Node& node, const Blobs& parts);
    void hold_blocks(int spare, int sequence, const Blobs& blocks);

    // The first piece that a spare has left to copy.
    std::optional<Piece> piece_in(int spare) const;
    // The piece to copy next, among those from before `time`. The first spare goes first, since the others need it.
    std::optional<Piece> next_piece(cache::Tick time) const;
    std::optional<Piece> piece_of(const cache::Blob& blob) const;
    // The spare that can give the sequence the checkpoint with that last part.
    std::optional<int> spare_for(int sequence, const cache::Blob& last_part) const;
    // The spare that should give its cells back first.
    std::optional<int> spare_with_cells() const;

    // Frees the spares that hold nothing of use any more.
    void sweep();
    void release(int spare);
    // Gives up a blob that could not be copied.
    void forget(const cache::Blob& blob);
    // After a failed call, whose checkpoints the engine has dropped.
    void release_checkpoints();

private:
    struct Held {
        std::optional<cache::NodeId> checkpoint;  // Otherwise it is KV.
        std::vector<Piece> pieces;
        cache::Tick time = 0;
        std::uint64_t number = 0;  // It counts the holds, and so orders those of one request.
    };

    void hold(int spare, int sequence, Held held, const Blobs& blobs);
    std::optional<double> loss_if_dropped(int spare, const cache::Placement& placement) const;
    bool drop(int spare);
    template <class Predicate>
    std::optional<int> oldest(const Predicate& eligible) const;

    engine::Context& context_;
    cache::PrefixTree& tree_;
    std::vector<Held> held_;  // One for each spare. That of a free one has no pieces.
    std::uint64_t holds_ = 0;
};

}  // namespace reprise::kv
