#include "serving/draft_settings.h"

#include <algorithm>

namespace reprise::serving {
namespace {

// Each level takes a recurrent state for every sequence, and slows every call a little.
constexpr int kUsualRollback = 3;
constexpr int kDeepestRollback = 15;

}  // namespace

engine::ModelSettings DraftSettings::draft_model_beside(const engine::ModelSettings& model) const {
    engine::ModelSettings own = draft_model;
    own.load = model.load;
    own.is_dry = model.is_dry;
    if (!own.devices.names) own.devices = model.devices;
    return own;
}

engine::ContextSettings DraftSettings::draft_context_beside(engine::ContextSettings context) const {
    engine::ContextSettings own;
    for (const auto& change : context_changes) change(own);
    // Threads and CPUs that it is given replace the model's, also for prompts.
    if (own.threads != 0) context.batch_threads = 0;
    if (own.placement.cpus.any()) context.placement.cpus.reset();
    if (own.placement.cpus.any() || own.batch_placement.cpus.any()) context.batch_placement.cpus.reset();

    for (const auto& change : context_changes) change(context);
    context.backups = true;
    context.expert_cache_bytes = 0;
    context.stages.clear();
    context.extra_spares = 0;
    context.rollback = 0;
    return context;
}

int DraftSettings::rollback() const {
    return std::min(control.length.value_or(std::min(kUsualRollback, control.longest)), kDeepestRollback);
}

}  // namespace reprise::serving
