// What goes to disk, and how much may.
#pragma once

#include <cmath>
#include <optional>

#include "cache/prefix_tree.h"

namespace reprise::cache {

// State in RAM that is to be copied to disk.
struct Writeback {
    const Node* node = nullptr;
    bool is_checkpoint = false;  // Otherwise the span, for all nodes from this one down that share it.
    std::size_t bytes = 0;
    double* account = nullptr;  // What pays for it. Nothing does for rows that were never on disk.
};

// Bounds the wear on the disk. New rows are written once, and earn as many bytes again for the checkpoints that make
// them usable. Further checkpoints at the turns of a conversation, and rows that are written a second time, come out of
// an allowance that grows with time.
class WritebackPolicy {
public:
    static constexpr double kGiB = 1U << 30U;
    static constexpr double kMaxAllowance = 8 * kGiB;
    static constexpr double kAllowancePerHour = 4 * kGiB;

    void pass_time(double seconds);
    // For the last writes before a stop.
    void lift_limit() { allowance_ = INFINITY; }

    // The first thing, from the roots down, that is worth writing and can be paid for.
    std::optional<Writeback> next(const PrefixTree& tree, const Costs& costs);
    // Whether next() would take rows of this node, if they were in RAM.
    bool wants_block(const Node& node, std::size_t bytes) const;
    // Call when it is written.
    void charge(const Writeback& writeback);

private:
    std::optional<Writeback> weigh_block(const Node& node);
    std::optional<Writeback> weigh_checkpoint(const Node& node, const StateShape& shape, const Costs& costs);

    double allowance_ = kMaxAllowance;
    double earned_ = 0;
};

}  // namespace reprise::cache
