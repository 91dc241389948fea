#include "serving/memory_plan.h"

#include <algorithm>
#include <cstdlib>

namespace reprise::serving {
namespace {

constexpr int kContextStep = 256;  // The engine rounds up to it.

// Bisects for the value closest to `bad` that passes, or else returns `good`. It tests neither end.
int closest_to_failing(int good, int bad, const std::function<bool(int)>& pins) {
    while (std::abs(bad - good) > 1) {
        const int middle = good + ((bad - good) / 2);
        (pins(middle) ? good : bad) = middle;
    }
    return good;
}

MemoryPlan with(MemoryPlan plan, int MemoryPlan::* field, int value) {
    plan.*field = value;
    return plan;
}

}  // namespace

MemoryPlan plan_memory(const MemoryPlan& wanted, const Leeway& leeway,
                       const std::function<bool(const MemoryPlan&)>& fits) {
    if (fits(wanted)) return wanted;
    MemoryPlan plan = with(wanted, &MemoryPlan::context, std::min(wanted.context, leeway.min_context));
    const auto lengthened = [&] {
        const int steps =
            closest_to_failing(plan.context / kContextStep, (wanted.context / kContextStep) + 1,
                               [&](int tried) { return fits(with(plan, &MemoryPlan::context, tried * kContextStep)); });
        return with(plan, &MemoryPlan::context, std::max(plan.context, steps * kContextStep));
    };
    if (plan != wanted && fits(plan)) return lengthened();
    if (plan.head && leeway.drops_head) {
        plan.head = false;
        if (fits(plan)) return lengthened();
    }

    const auto search = [&](int MemoryPlan::* field, int good, int bad) {
        return with(plan, field,
                    closest_to_failing(good, bad, [&](int tried) { return fits(with(plan, field, tried)); }));
    };
    if (leeway.moves_experts) {
        plan.cpu_expert_layers = wanted.gpu_layers - 1;  // The output has none.
        if (fits(plan)) return search(&MemoryPlan::cpu_expert_layers, plan.cpu_expert_layers, 0);
    }
    return leeway.moves_layers ? search(&MemoryPlan::gpu_layers, 0, wanted.gpu_layers) : plan;
}

std::vector<int> spread_layers(int chosen, int layers) {
    std::vector<int> spread(chosen);
    for (int i = 0; i < chosen; ++i) spread[i] = i * layers / chosen;
    return spread;
}

}  // namespace reprise::serving
