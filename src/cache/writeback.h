#pragma once

#include <map>
#include <optional>
#include <set>

#include "cache/prefix_tree.h"

namespace reprise::cache {

// State in RAM that is to be written to disk.
struct Writeback {
    const Node* node = nullptr;
    bool is_checkpoint = false;  // Otherwise it is the block, for all nodes from this one down that share it.
    std::size_t bytes = 0;
    double* account = nullptr;  // This pays for the write. Nothing does for KV that was never on disk.
    bool saves_little = false;  // It is a checkpoint that would save little prefill after a crash.
};

// Decides what is written to disk and in which order, and bounds the wear on the disk.
//
// New KV is written once, and earns as many bytes again for the checkpoints that make it usable. Further checkpoints,
// and KV that is written a second time, come out of an allowance that grows with time. A checkpoint that saves little
// is deferred, since the next turn usually makes it obsolete. It is written when its conversation rests, when RAM would
// evict it, or at a stop.
class WritebackPolicy {
public:
    static constexpr double kMiB = 1U << 20U;
    static constexpr double kMaxAllowance = 8192 * kMiB;
    static constexpr double kAllowancePerHour = 4096 * kMiB;
    // No checkpoint is deferred for longer than this, or if it saves this much prefill.
    static constexpr double kMaxDeferredSeconds = 120;
    static constexpr double kMaxSecondsAtRisk = 10;

    // The tree must outlive the policy.
    WritebackPolicy(PrefixTree& tree, std::size_t ram_budget);

    // Call this when a node may have state in RAM that the disk lacks and could now take.
    void consider(const Node& node);
    // Considers all state in RAM. pass_time() does that now and then, since the accounts change.
    void consider_all();
    void pass_time(double seconds);
    // Lifts the allowance and ends all deferring, for the last writes before a stop.
    void lift_limits();

    // Returns the next thing that is worth writing and can be paid for. Recently used conversations come first.
    std::optional<Writeback> next(const Costs& costs);
    // Returns the next write on the way to saving a node's state. It defers nothing.
    std::optional<Writeback> next_for(const Node& node, const Costs& costs);
    // Whether next() would take a block of this node, if that were in RAM.
    bool wants_block(const Node& node, std::size_t bytes) const;
    // Call this when a write starts.
    void charge(const Writeback& writeback);
    // Returns the bytes in RAM that a stop has yet to write. It looks at all of them.
    std::size_t unwritten_bytes(const Costs& costs);

private:
    std::optional<Writeback> weigh(const Node& node, const Costs& costs);
    std::optional<Writeback> weigh_checkpoint(const Node& node, const Costs& costs);
    bool can_wait(const Writeback& writeback) const;
    std::optional<Writeback> next_deferred(const Costs& costs);

    PrefixTree& tree_;
    double max_deferred_bytes_;
    bool is_stopping_ = false;
    double now_ = 0;
    double considered_all_at_ = 0;
    double allowance_ = kMaxAllowance;
    double earned_ = 0;
    double undeferred_budget_;  // Checkpoints that save little are not deferred while this pays for them.
    std::set<std::tuple<std::int64_t, int, NodeId>> considered_;  // These are ordered by age, then by position.
    std::map<NodeId, double> deferred_since_;
};

}  // namespace reprise::cache
