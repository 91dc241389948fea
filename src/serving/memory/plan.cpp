#include "serving/memory/plan.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

namespace reprise::serving {
namespace {

using Field = int MemoryPlan::*;

// A turn takes up to this many checkpoints' room. More are not worth any weights on the CPU.
constexpr int kCheckpointsOfOneTurn = 4;
// Sizes are nearly linear, so a search interpolates at first. After this many tries it bisects.
constexpr int kInterpolations = 4;
constexpr int kExpertCacheStep = 8;

// One thing to give up, as far as `floor`.
struct Sacrifice {
    Field field;
    int floor = 0;
};

int step_of(Field field) {
    if (field == &MemoryPlan::context) return kContextStep;
    return field == &MemoryPlan::expert_cache_mib ? kExpertCacheStep : 1;
}

class Planner {
public:
    Planner(const Leeway& leeway, const Shortage& shortage) : leeway_(leeway), shortage_(shortage) {}

    MemoryPlan run(MemoryPlan plan) {
        if (leeway_.most_checkpoints) plan.device_checkpoints = checkpoints_within(plan, *leeway_.most_checkpoints);
        if (fits(plan)) return plan;
        std::vector<Sacrifice> undone;  // Each has the value from before.
        for (const auto& [field, floor] : sacrifices(plan)) {
            if (plan.*field <= floor) continue;
            undone.push_back({field, plan.*field});
            plan = with(plan, field, floor);
            if (fits(plan)) return take_back(plan, undone);
        }
        return plan;
    }

    // Returns the plan with the greatest value of the field that fits, up to `most`. The plan must fit as it is.
    MemoryPlan raised(const MemoryPlan& plan, Field field, int most) {
        MemoryPlan good = plan;
        MemoryPlan bad = with(plan, field, most);
        if (fits(bad)) return bad;
        const int step = step_of(field);
        for (int tries = 0; bad.*field - good.*field > step; ++tries) {
            const bool interpolates = tries < kInterpolations && std::isfinite(lack(bad));
            const double share = interpolates ? lack(good) / (lack(good) - lack(bad)) : 0.5;
            const int steps = static_cast<int>(share * (bad.*field - good.*field) / step);
            const MemoryPlan tried =
                with(plan, field, good.*field + (step * std::clamp(steps, 1, (bad.*field - good.*field - 1) / step)));
            (fits(tried) ? good : bad) = tried;
        }
        return good;
    }

private:
    double lack(const MemoryPlan& plan) {
        const auto known = measured_.find(plan);
        return known != measured_.end() ? known->second : measured_[plan] = shortage_(plan);
    }

    bool fits(const MemoryPlan& plan) { return lack(plan) <= 0; }

    MemoryPlan with(MemoryPlan plan, Field field, int value) const {
        plan.*field = value;
        if (plan.head == 0 && !leeway_.has_draft_model) plan.rollback = 0;
        return plan;
    }

    int checkpoints_within(const MemoryPlan& plan, double bytes) {
        if (!leeway_.drops_checkpoints || plan.device_checkpoints == 0) return plan.device_checkpoints;
        const double all = lack(plan) - lack(with(plan, &MemoryPlan::device_checkpoints, 0));
        if (!std::isfinite(all)) return 0;
        return all <= bytes ? plan.device_checkpoints : static_cast<int>(plan.device_checkpoints * bytes / all);
    }

    std::vector<Sacrifice> sacrifices(const MemoryPlan& plan) {
        const auto context = [&](int length) {
            return Sacrifice{&MemoryPlan::context, leeway_.least_context.value_or(length)};
        };
        const auto unless_given = [&](bool is_open, Field field, int floor) {
            return Sacrifice{field, is_open ? floor : plan.*field};
        };
        const auto checkpoints = [&](int floor) {
            return unless_given(leeway_.drops_checkpoints, &MemoryPlan::device_checkpoints, floor);
        };
        const auto sequences = [&](int floor) {
            return unless_given(leeway_.drops_sequences, &MemoryPlan::sequences, floor);
        };
        const int cheap = checkpoints_within(plan, leeway_.cheap_checkpoints);
        const std::vector<Sacrifice> for_context = {
            checkpoints(0), sequences(2), context(kShortContext), sequences(1), {&MemoryPlan::reserves_cache}};
        const std::vector<Sacrifice> for_drafts = {unless_given(leeway_.drops_head, &MemoryPlan::rollback, 1),
                                                   unless_given(leeway_.drops_head, &MemoryPlan::head, 0)};
        const std::vector<Sacrifice> weights = {
            unless_given(leeway_.moves_experts || leeway_.moves_dense, &MemoryPlan::gpu_feed_forward, 0)};

        std::vector<Sacrifice> all = {checkpoints(cheap), context(kAgentContext),
                                      checkpoints(std::min(cheap, kCheckpointsOfOneTurn))};
        // A token reads few of the experts, so they cost far less on the CPU than dense weights do.
        for (const auto* part : leeway_.moves_experts ? std::vector{&for_drafts, &weights, &for_context}
                                                      : std::vector{&for_context, &for_drafts, &weights})
            all.insert(all.end(), part->begin(), part->end());
        all.push_back(unless_given(leeway_.moves_layers, &MemoryPlan::gpu_layers, 0));
        all.push_back({&MemoryPlan::rollback, 1});  // Drafts that were asked for keep theirs this long.
        all.push_back(context(kLeastContext));
        return all;
    }

    // The last sacrifice may have freed more than was needed, so each is taken back as far as it can be, last first.
    MemoryPlan take_back(MemoryPlan plan, const std::vector<Sacrifice>& undone) {
        if (undone.back().field == &MemoryPlan::gpu_feed_forward && leeway_.most_expert_cache_mib > 0)
            return raised(plan, &MemoryPlan::expert_cache_mib, leeway_.most_expert_cache_mib);
        std::vector<Field> settled;
        for (const auto& [field, before] : std::views::reverse(undone)) {
            // The head stays off, since it would have no rollback. Other weights are worth loading the model anew for
            // only if they were the last to go.
            const bool stays =
                field == &MemoryPlan::head || (field == &MemoryPlan::gpu_feed_forward && field != undone.back().field);
            if (stays || std::ranges::count(settled, field) > 0) continue;
            plan = raised(plan, field, before);
            if (plan.*field < before) settled.push_back(field);
        }
        return plan;
    }

    const Leeway& leeway_;
    const Shortage& shortage_;
    std::map<MemoryPlan, double> measured_;
};

}  // namespace

MemoryPlan plan_memory(const MemoryPlan& wanted, const Leeway& leeway, const Shortage& shortage) {
    return Planner(leeway, shortage).run(wanted);
}

int largest_expert_cache(const MemoryPlan& plan, int most_mib, const Shortage& shortage) {
    const Leeway none{.has_draft_model = true};  // Then the rollback stays as it is.
    return Planner(none, shortage).raised(plan, &MemoryPlan::expert_cache_mib, most_mib).expert_cache_mib;
}

std::vector<int> spread_layers(int chosen, int layers) {
    std::vector<int> spread(chosen);
    for (int i = 0; i < chosen; ++i) spread[i] = i * layers / chosen;
    return spread;
}

}  // namespace reprise::serving
