// What to give up where memory is short. Pure: sizes are behind a function.
#pragma once

#include <functional>
#include <vector>

namespace reprise::serving {

struct MemoryPlan {
    int context = 0;
    int gpu_layers = 0;
    int cpu_expert_layers = 0;  // Layers whose experts stay in RAM.
    bool head = false;

    bool operator==(const MemoryPlan&) const = default;
};

// The settings that the user has not fixed, and the planner may change.
struct Leeway {
    int min_context = 0;
    bool drops_head = false;
    bool moves_experts = false;
    bool moves_layers = false;
};

// Gives up, in this order and only as far as needed: context, the head, experts, whole layers.
// Where nothing fits, all that may go has gone. `wanted` has every layer on the GPUs, unless none may move.
MemoryPlan plan_memory(const MemoryPlan& wanted, const Leeway& leeway,
                       const std::function<bool(const MemoryPlan&)>& fits);

// `chosen` of `layers`, evenly spaced, so that each GPU is relieved by its share.
std::vector<int> spread_layers(int chosen, int layers);

}  // namespace reprise::serving
