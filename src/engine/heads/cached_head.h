#pragma once

#include <deque>

#include "engine/heads/draft_head.h"
#include "engine/heads/head_kv.h"
#include "engine/heads/shortcut.h"

namespace reprise::engine {

// A draft head with KV of its own for each token, which is saved in the model's KV blocks.
//
// Tokens wait in a backlog until their KV is needed, so that a head that does not draft costs one call for many tokens.
// Positions count cells, also where the model gives an image fewer.
class CachedHead : public DraftHead {
public:
    void drop_drafts() override;

protected:
    // What the KV of one position is computed from.
    struct Input {
        Token token = 0;
        std::vector<float> hidden;
    };
    struct Track {
        int computed = 0;
        std::deque<Input> backlog;
        int drafted = 0;  // The positions after `computed` that hold the KV of drafts.
    };

    CachedHead(const Model& model, const ContextSettings& settings, const ContextHandle& target);

    const ContextHandle& handle() const override { return handle_; }
    void borrow(int sequence, int donor, int length) override;
    // Computes the backlogs of the proposals' sequences.
    void catch_up(std::span<const Proposal> proposals);
    // A failure drops the drafts, and leaves the backlogs as they were.
    void submit(bool needs_output);

    llama_context* target() const { return target_; }
    int vocabulary_size() const { return vocabulary_size_; }
    Track& track_of(int sequence) { return tracks_[sequence]; }

private:
    // Adds a position of the backlog to the batch.
    virtual void add_input(int sequence, int position, const Input& input) = 0;

    void catch_up_where_long() override;
    void wipe() override { handle_.wipe(); }
    void append_block(int sequence, int from, int to, std::span<const std::byte> saved) override;
    StateShape::Size measure_kv(int sequence) override;
    std::size_t save_kv(int source, int from, int to, std::span<std::byte> out) override;
    void hold_kv(int spare, int source, int from, int to) override;
    void drop_held(int spare) override { kv_.cut(spare, 0); }

    void catch_up(std::span<const int> sequences);
    void catch_up_to(int source, int length);
    void settle(int sequence, int size);
    void cut_drafts(int sequence);

    llama_context* target_;
    Shortcut shortcut_;
    ContextHandle handle_;
    HeadKv kv_;
    int vocabulary_size_;
    std::vector<Track> tracks_;
    bool has_met_gap_ = false;
};

}  // namespace reprise::engine
