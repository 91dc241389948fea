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
    std::optional<double> read;
    std::optional<double> run;  // Without it, a fixed cost of bytes makes runs free.
};

// Estimates costs from the engine's own calls.
//
// A call's fixed cost belongs to the machine, and disturbances only ever add time, so it comes from the fastest calls
// seen. A token's cost grows with the context, so it follows the recent ones.
//
// A call never takes much longer than a larger one. When a later call shows that of a measurement, it is forgotten.
// If it is from the start, so are all the others from then: the machine was busy, and their sizes may never recur.
class CostMeter {
public:
    explicit CostMeter(const PinnedCosts& pinned, int short_call = kShortCall)
        : pinned_(pinned), short_call_(short_call) {}

    void record_call(int tokens, double seconds);
    // Records a call that is no fair sample, since it did more than prefill one prompt.
    void record_upper_bound(int tokens, double seconds);
    // Marks the calls so far as those of the warm-up.
    void end_start();
    // The copy's cells lay in that many runs.
    void record_copy(std::size_t bytes, int runs, double seconds);
    // Records the copy of a single token's KV, which is all fixed cost.
    void record_run(double seconds) { run_ = std::min(run_.value_or(seconds), seconds); }
    void record_that_pinning_pays() { pinning_pays_ = true; }
    // Whether copies go faster into pinned memory, which a GPU reaches directly.
    bool pinning_pays() const { return pinning_pays_; }
    void record_read(std::size_t bytes, double seconds);
    // A disk that seems too slow is not read, and so not measured. Each call raises its estimate a little, until it is
    // tried.
    void doubt_reads();
    Costs costs() const;

private:
    struct Sample {
        double size = 0;  // In tokens or bytes.
        double seconds = 0;
        bool is_from_start = false;

        double fixed_part(double per_token) const { return seconds - (size * per_token); }
    };

    Costs best_case() const;
    Costs measured() const;

    PinnedCosts pinned_;
    int short_call_;
    std::map<int, Sample> fastest_;  // The key is the logarithm of the call's size.
    Sample recent_;                  // Fading sums over long calls.
    double recent_calls_ = 0;
    Sample copy_;
    std::optional<double> run_;
    bool pinning_pays_ = false;
    Sample read_{.size = 16e6,
                 .seconds = 0.008};  // Fading sums. They begin as those of a fast disk, so that it is tried.
};

}  // namespace reprise::cache
