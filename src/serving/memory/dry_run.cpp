#include "serving/memory/dry_run.h"

#include <tuple>

#include "engine/loading.h"

namespace reprise::serving {
namespace {

// More save little: the simulation loses as much time with sixteen.
constexpr int kUsualDeviceCheckpoints = 8;

engine::Model dry(engine::ModelSettings settings) {
    settings.is_dry = true;
    return engine::Model(settings);
}

auto placement_of(const MemoryPlan& plan) { return std::tuple(plan.gpu_layers, plan.gpu_feed_forward, plan.head); }

}  // namespace

DryRun::DryRun(Settings settings, bool wants_checkpoints)
    : settings_(std::move(settings)), model_(dry(settings_.model)), layers_(engine::layer_count(model_)) {
    const DraftSettings& drafts = settings_.drafts;
    if (drafts.kinds().model && !drafts.draft_model.path.empty() && !settings_.model.head_file)
        draft_model_.emplace(drafts.draft_model.beside(model_.settings()));
    const bool has_head = model_.head() == engine::HeadStatus::loaded;
    const int given = settings_.model.gpu_layers;
    wanted_ = {.context = settings_.context.size > 0 ? settings_.context.size : model_.facts().trained_context,
               .sequences = settings_.context.sequences,
               .gpu_layers = given < 0 ? layers_ : given,
               .gpu_feed_forward = layers(),
               .head = has_head ? 1 : 0,
               .rollback = model_.is_recurrent() && (has_head || draft_model_) ? drafts.rollback() : 0,
               .device_checkpoints =
                   settings_.fit.device_checkpoints.value_or(wants_checkpoints ? kUsualDeviceCheckpoints : 0),
               .expert_cache_mib = static_cast<int>(settings_.context.expert_cache_bytes >> 20U),
               .reserves_cache = 1};
    loaded_ = wanted_;
}

Settings DryRun::settings_for(const MemoryPlan& plan) const {
    Settings settings = settings_;
    settings.context.size = plan.context;
    settings.context.sequences = plan.sequences;
    settings.context.rollback = plan.rollback;
    settings.context.extra_spares = plan.device_checkpoints;
    settings.context.expert_cache_bytes = static_cast<std::size_t>(plan.expert_cache_mib) << 20U;
    if (plan.gpu_layers != wanted_.gpu_layers) settings.model.gpu_layers = plan.gpu_layers;
    if (plan.head != wanted_.head) settings.model.heads = engine::Heads::none;
    settings.fit.moved_layers = layers() - plan.gpu_feed_forward;
    for (const int layer : spread_layers(settings.fit.moved_layers, layers())) {
        settings.model.overrides.push_back(model_.has_experts() ? engine::experts_on_cpu(layer)
                                                                : engine::feed_forward_on_cpu(layer));
    }
    return settings;
}

engine::Footprint DryRun::footprint(const MemoryPlan& plan) {
    if (counted_ && plan == loaded_) return *counted_;
    counted_.reset();
    const Settings settings = settings_for(plan);
    if (placement_of(plan) != placement_of(loaded_)) model_ = dry(settings.model);
    loaded_ = plan;

    engine::ContextSettings context = settings.context;
    engine::Footprint needed;
    if (draft_model_) needed = engine::footprint(*draft_model_, settings.drafts.draft_context_beside(context));
    context.head = plan.head > 0;
    if (context.head || draft_model_ || settings.drafts.kinds().copier)
        context.verify_size = speculation::kLongestDraft + 1;
    engine::add_to(needed, engine::footprint(model_, context));
    counted_ = needed;
    return needed;
}

}  // namespace reprise::serving
