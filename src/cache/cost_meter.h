#pragma once

#include <cstddef>
#include <map>
#include <optional>

#include "cache/costs.h"

namespace reprise::cache {

// Costs that the user has fixed, in the units of Costs.
struct PinnedCosts {
    std::optional<double> token;
    std::optional<double> split;
    std::optional<double> byte;
};

// Estimates costs from the engine's own calls. Disturbances only ever add time, so an estimate falls at once and rises
// slowly.
class CostMeter {
public:
    explicit CostMeter(const PinnedCosts& pinned) : pinned_(pinned) {}

    void record_call(int tokens, double seconds);
    void record_copy(std::size_t bytes, double seconds);
    Costs costs() const;

private:
    struct Sample {
        double size = 0;  // In tokens or bytes.
        double seconds = 0;
    };

    static void record(Sample& estimate, double size, double seconds);

    PinnedCosts pinned_;
    std::map<int, Sample> calls_;  // By the logarithm of their size.
    Sample copy_;
};

}  // namespace reprise::cache
