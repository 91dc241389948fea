// Decides what lies where when memory is short. It needs no device: all sizes come from one function.
#pragma once

#include <functional>
#include <optional>
#include <vector>

namespace reprise::serving {

// Coding agents open with up to 21,300 tokens. They work well with the first of these, and barely with the second.
inline constexpr int kAgentContext = 65536;
inline constexpr int kShortContext = 32768;
inline constexpr int kLeastContext = 4096;
// The engine rounds a context up to a multiple of this.
inline constexpr int kContextStep = 256;

// For each field, more takes more memory on the GPUs.
struct MemoryPlan {
    int context = 0;
    int sequences = 0;
    int gpu_layers = 0;
    int gpu_feed_forward = 0;  // In the other layers, the experts or the dense feed-forward weights stay in RAM.
    int head = 0;              // One with the draft head.
    int rollback = 0;
    int device_checkpoints = 0;
    int expert_cache_mib = 0;
    int reserves_cache = 0;  // One if room is kept for the RAM cache, where it competes with the rest.

    auto operator<=>(const MemoryPlan&) const = default;
};

// What the user has left open, and the planner may change.
struct Leeway {
    std::optional<int> least_context;  // It replaces all three lengths above. A given context is its own least.
    bool drops_sequences = false;
    bool drops_head = false;
    bool has_draft_model = false;  // Then rollback is of use without the head.
    bool moves_experts = false;
    bool moves_dense = false;  // The dense feed-forward weights go before whole layers.
    bool moves_layers = false;
    bool drops_checkpoints = false;
    double cheap_checkpoints = 0;            // Checkpoints may take this many bytes that context or weights could use.
    std::optional<double> most_checkpoints;  // They never take more than this many.
    int most_expert_cache_mib = 0;  // If experts have to move, all do, and a cache takes the room that is left.
};

// Returns the bytes that the fullest memory lacks for a plan. Zero or less means that it fits.
using Shortage = std::function<double(const MemoryPlan&)>;

// Gives up only as much of `wanted` as it must, in the order that docs/devices.md lists. Where nothing fits, all that
// may go has gone. No plan is measured twice.
MemoryPlan plan_memory(const MemoryPlan& wanted, const Leeway& leeway, const Shortage& shortage);

// Returns the largest cache of experts, up to `most_mib`, with which a plan still fits.
int largest_expert_cache(const MemoryPlan& plan, int most_mib, const Shortage& shortage);

// `chosen` of `layers`, evenly spaced, so that each GPU is relieved by its share.
std::vector<int> spread_layers(int chosen, int layers);

}  // namespace reprise::serving
