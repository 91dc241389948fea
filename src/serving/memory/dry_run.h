#pragma once

#include <optional>

#include "engine/footprint.h"
#include "serving/memory/plan.h"
#include "serving/settings.h"

namespace reprise::serving {

// Turns memory plans into settings, and has the engine count what those would take. It reads no weights.
class DryRun {
public:
    // `wants_checkpoints` says whether checkpoints are to be held on a device, unless the settings give their number.
    DryRun(Settings settings, bool wants_checkpoints);

    // The plan that gives up nothing.
    const MemoryPlan& wanted() const { return wanted_; }
    const engine::Model& model() const { return model_; }
    bool has_draft_model() const { return draft_model_.has_value(); }
    // The layers that have feed-forward weights.
    int layers() const { return layers_ - 1; }

    Settings settings_for(const MemoryPlan& plan) const;
    // Throws engine::Error, also where even a dry context runs out of memory.
    engine::Footprint footprint(const MemoryPlan& plan);

private:
    Settings settings_;
    engine::Model model_;
    int layers_;  // This counts the output layer too.
    std::optional<engine::Model> draft_model_;
    MemoryPlan wanted_;
    MemoryPlan loaded_;                         // `model_` was loaded for this one.
    std::optional<engine::Footprint> counted_;  // What that plan takes, once it is known.
};

}  // namespace reprise::serving
