#pragma once

#include <vector>

#include "cache/costs.h"

namespace reprise::speculation {

// The seconds that a call of a few tokens takes, with logits after each. They lie on no line: a second token can cost
// most of a call, and a fourth nothing.
//
// All sizes share a level, which follows the context's length and the machine's load. How sizes differ is learnt only
// from neighbouring calls of different sizes. It fades towards a hopeful guess, so that each size is tried again.
class CallCosts {
public:
    explicit CallCosts(const cache::Costs& guess);

    double of(int tokens) const;
    void record(int tokens, double seconds);

private:
    // A range of sizes.
    struct Band {
        int most = 0;
        bool warm = false;
        double evidence = 0;
        double measured = 1;  // Factors on the guess.
        double believed = 1;
    };

    int band_of(int tokens) const;
    double guess(int tokens) const { return 1 + (slope_ * (tokens - 1)); }
    double expected(int tokens) const { return level_ * guess(tokens) * bands_[band_of(tokens)].believed; }
    void update_beliefs();

    double level_;
    double slope_;
    double hoped_slope_;  // It sinks, in case the guess was made at a bad moment.
    std::vector<Band> bands_;
    int last_band_ = 0;
    int streak_ = 0;  // Calls since the band changed.
};

}  // namespace reprise::speculation
