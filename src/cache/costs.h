#pragma once

#include <algorithm>
#include <cstddef>

namespace reprise::cache {

// Below this many tokens the engine by default does not move weights to a GPU, so a call has a smaller fixed cost.
inline constexpr int kShortCall = 32;

// What work takes on this machine, in seconds.
struct Costs {
    double token = 0;        // The prefill of one token in a long call.
    double split = 0;        // The fixed cost of an engine call, which splitting a prefill adds.
    double short_split = 0;  // One more call of fewer than `short_call` tokens.
    double byte = 0;         // A byte of state, copied out of the engine.
    double read = 0;         // A byte of state, read from disk.
    double run = 0;          // One more stretch of adjacent cells in a copy, which is read from each layer apart.
    int short_call = kShortCall;

    double call(int tokens) const { return (tokens < short_call ? short_split : split) + (tokens * token); }
    double copy(std::size_t bytes) const { return static_cast<double>(bytes) * byte; }
    double scattering(int runs) const { return std::max(0, runs - 1) * run; }
    double reading(std::size_t bytes) const { return static_cast<double>(bytes) * read; }
};

// Nobody notices the first 5 ms, and costs so small cannot be told from noise.
inline double noticed(double seconds) { return std::max(0.0, seconds - 0.005); }

}  // namespace reprise::cache
