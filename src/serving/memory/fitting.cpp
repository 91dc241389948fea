#include "serving/memory/fitting.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/errors.h"
#include "base/os.h"
#include "engine/devices.h"
#include "engine/runtime.h"
#include "serving/memory/dry_run.h"
#include "serving/memory/tuning.h"

namespace reprise::serving {
namespace {

// Checkpoints may take this share of a GPU even where the context or the weights could use it.
constexpr double kCheapCheckpointShare = 0.05;
// Each spare lengthens a sliding window's ring of cells. Where attention reads all of that ring for every token, the
// spares may add this share to the bytes that a token reads.
constexpr double kWindowDragShare = 0.05;
// A token reads about this share of the weights of a model with experts.
constexpr double kActiveShare = 0.125;
// Pinned weights cannot be paged out, so they may take only this share of the free RAM.
constexpr double kMostPinnedShare = 0.6;

// The memory that the model may take: what is free, less the margins.
struct Rooms {
    std::vector<engine::Device> gpus;
    std::vector<double> on_gpus;
    std::optional<double> in_ram;  // This limits the plan only if there is no GPU, or one that shares RAM.
    std::optional<std::size_t> spare_ram;
};

double bytes_of(const std::filesystem::path& file) {
    return static_cast<double>(os::status_of(file).value_or(os::FileStatus()).bytes);
}

// These are loaded beside the model, on the first device. A projector's buffers are about as large as its weights.
double companion_bytes(const Settings& settings) {
    double bytes = settings.projector.offloads ? 2 * bytes_of(settings.projector.path) : 0;
    for (const engine::ScaledFile& lora : settings.model.adapters.loras) bytes += bytes_of(lora.path);
    return bytes;
}

Rooms rooms_for(const Settings& settings, std::optional<std::size_t> spare_ram) {
    const auto room = [&](std::size_t free, std::size_t index) {
        const std::size_t margin = settings.fit.margins[std::min(index, settings.fit.margins.size() - 1)];
        return static_cast<double>(free) - static_cast<double>(margin) - (index == 0 ? companion_bytes(settings) : 0);
    };
    Rooms rooms{.gpus = engine::gpus_for(settings.model), .spare_ram = spare_ram ? spare_ram : os::spare_memory()};
    for (const engine::Device& gpu : rooms.gpus) rooms.on_gpus.push_back(room(gpu.free, rooms.on_gpus.size()));
    if (rooms.spare_ram && (rooms.gpus.empty() || std::ranges::any_of(rooms.gpus, &engine::Device::shares_ram)))
        rooms.in_ram = room(*rooms.spare_ram, 0);
    return rooms;
}

bool is_sized(const Settings& settings) { return settings.context.size > 0 || settings.fit.wants_whole_context; }

// A user who gives both the context and the layers has chosen how full the memory is to be.
bool leaves_room_open(const Settings& settings) {
    return !is_sized(settings) || (leaves_layers_open(settings.model) && !engine::gpus_for(settings.model).empty());
}

// Returns why nothing can be fitted, or an empty text.
std::string_view obstacle(const Settings& settings, const Rooms& rooms) {
    const engine::SplitMode mode = settings.model.devices.split_mode;
    if (rooms.gpus.empty() ? !rooms.in_ram : std::ranges::count(rooms.gpus, 0, &engine::Device::total) > 0)
        return "a device does not tell how much is free";
    const bool splits_tensors = mode == engine::SplitMode::row || mode == engine::SplitMode::tensor;
    return !rooms.gpus.empty() && splits_tensors ? "that needs --split-mode layer or none" : "";
}

engine::MemoryUse use_of_ram(engine::Footprint needed, const Rooms& rooms) {
    for (const engine::Device& gpu : rooms.gpus) {
        if (gpu.shares_ram) engine::add_to(needed, {{engine::kHostMemory, needed[gpu.name]}});
    }
    return needed[engine::kHostMemory];
}

// By default the RAM cache should be able to take all that the context holds.
std::size_t cache_reserve(const CacheSettings& cache, const engine::MemoryUse& in_ram) {
    return cache.ram == std::numeric_limits<std::size_t>::max() ? in_ram.state : cache.ram.value_or(in_ram.state);
}

double shortage_of(const MemoryPlan& plan, engine::Footprint needed, const Settings& settings, const Rooms& rooms) {
    double worst = std::numeric_limits<double>::lowest();
    for (std::size_t i = 0; i < rooms.gpus.size(); ++i)
        worst = std::max(worst, static_cast<double>(needed[rooms.gpus[i].name].total()) - rooms.on_gpus[i]);
    if (!rooms.in_ram) return worst;
    const engine::MemoryUse use = use_of_ram(needed, rooms);
    auto bytes = static_cast<double>(use.total() + (plan.reserves_cache > 0 ? cache_reserve(settings.cache, use) : 0));
    // The CPU's mapped weights can be paged in again, so weights that overflow the RAM must not cost all of the
    // context.
    const auto mapped =
        static_cast<double>(settings.model.load.maps != false ? needed[engine::kHostMemory].weights : 0);
    bytes -= std::max(0.0, mapped - std::max(0.0, *rooms.in_ram / 2));
    return std::max(worst, bytes - *rooms.in_ram);
}

Leeway leeway_for(const Settings& settings, const DryRun& dry_run, const Rooms& rooms, bool moves_layers) {
    const engine::Model& model = dry_run.model();
    const auto weights = static_cast<double>(model.facts().bytes);
    const bool caches_experts = moves_layers && model.has_experts() && settings.fit.caches_experts;
    const bool has_states =
        !rooms.gpus.empty() && settings.context.offloads_state && (model.is_recurrent() || model.has_window());
    Leeway leeway{
        .least_context = is_sized(settings) ? dry_run.wanted().context : settings.fit.least_context,
        .drops_sequences = has_states && (moves_layers || !is_sized(settings)) && !settings.fit.is_parallel_given,
        .drops_head = !settings.drafts.asked && !settings.model.head_file,
        .has_draft_model = dry_run.has_draft_model(),
        .moves_experts = moves_layers && model.has_experts(),
        .moves_dense = moves_layers && !model.has_experts() && settings.fit.moves_dense,
        .moves_layers = moves_layers,
        .drops_checkpoints = !settings.fit.device_checkpoints,
        .most_expert_cache_mib = caches_experts ? static_cast<int>(model.facts().bytes >> 20U) : 0};
    if (!rooms.gpus.empty())
        leeway.cheap_checkpoints = kCheapCheckpointShare * std::max(0.0, std::ranges::min(rooms.on_gpus));
    if (model.has_window() && !std::ranges::all_of(rooms.gpus, &engine::Device::skips_masked_cells))
        leeway.most_checkpoints = kWindowDragShare * weights * (model.has_experts() ? kActiveShare : 1);
    return leeway;
}

std::vector<std::string> changes_between(const MemoryPlan& wanted, const MemoryPlan& plan, bool has_experts) {
    std::vector<std::string> changes;
    if (plan.context != wanted.context)
        changes.push_back(fmt::format("{} of the model's {} tokens of context (-c)", plan.context, wanted.context));
    if (plan.sequences != wanted.sequences)
        changes.push_back(fmt::format("{} of {} requests at once (-np)", plan.sequences, wanted.sequences));
    if (plan.head != wanted.head) {
        changes.emplace_back("no MTP head (--spec-type)");
    } else if (plan.rollback != wanted.rollback) {
        changes.push_back(
            fmt::format("{} of {} levels of rollback (--spec-draft-n-max)", plan.rollback, wanted.rollback));
    }
    if (const int moved = wanted.gpu_feed_forward - plan.gpu_feed_forward; moved > 0) {
        changes.push_back(
            has_experts ? fmt::format("the experts of {} layers stay on the CPU (--n-cpu-moe)", moved)
                        : fmt::format("the feed-forward weights of {} layers stay on the CPU (--n-cpu-ffn)", moved));
    }
    if (plan.gpu_layers != wanted.gpu_layers)
        changes.push_back(fmt::format("{} of {} layers on the GPU (-ngl)", plan.gpu_layers, wanted.gpu_layers));
    return changes;
}

// A long context starts small, and lends the memory that it does not need yet to the cache of experts.
std::vector<engine::ContextStage> stages_for(const MemoryPlan& plan, const Leeway& leeway, const DryRun& dry_run,
                                             const Shortage& shortage) {
    const bool has_long_rope = dry_run.model().long_rope_length().has_value();
    std::vector<engine::ContextStage> stages;
    if (leeway.most_expert_cache_mib == 0 || plan.gpu_feed_forward > 0 ||
        plan.gpu_layers < dry_run.wanted().gpu_layers || has_long_rope)
        return stages;
    MemoryPlan small = plan;
    for (small.context = kShortContext; small.context <= plan.context * 3 / 4; small.context *= 2) {
        const int cache = largest_expert_cache(small, leeway.most_expert_cache_mib, shortage);
        if (cache <= plan.expert_cache_mib) break;
        stages.push_back({.size = small.context, .expert_cache_bytes = static_cast<std::size_t>(cache) << 20U});
    }
    return stages;
}

Fitted fitted_to(Settings settings, const Rooms& rooms) {
    const bool moves_layers = !rooms.gpus.empty() && leaves_layers_open(settings.model);
    // The engine would share the layers by free memory, which ignores the margins and may change before the load.
    if (moves_layers && rooms.gpus.size() > 1) {
        for (const double room : rooms.on_gpus)
            settings.model.devices.shares.push_back(static_cast<float>(std::max(1.0, room)));
    }
    DryRun dry_run(settings, !rooms.gpus.empty() && settings.context.offloads_state);
    const auto shortage = [&](const MemoryPlan& tried) -> double {
        try {
            const double bytes = shortage_of(tried, dry_run.footprint(tried), settings, rooms);
            spdlog::debug("fit: {} tokens, {} layers, {} with feed-forward weights: {:.0f} bytes short", tried.context,
                          tried.gpu_layers, tried.gpu_feed_forward, bytes);
            return bytes;
        } catch (const engine::Error& error) {
            spdlog::debug("fit: {}", error.what());  // Even a dry context can run out of memory.
            return INFINITY;
        }
    };
    const Leeway leeway = leeway_for(settings, dry_run, rooms, moves_layers);
    const MemoryPlan plan = settings.fit.enabled ? plan_memory(dry_run.wanted(), leeway, shortage) : dry_run.wanted();
    // A failure that has nothing to do with memory shows here, and then nothing is changed.
    const engine::Footprint needed = dry_run.footprint(plan);
    Fitted fitted{.settings = dry_run.settings_for(plan),
                  .is_short = shortage_of(plan, needed, settings, rooms) > 0,
                  .changes = changes_between(dry_run.wanted(), plan, dry_run.model().has_experts())};
    fitted.settings.context.stages = stages_for(plan, leeway, dry_run, shortage);
    if (!fitted.settings.context.stages.empty())
        fitted.settings.context.size = (plan.context + kContextStep - 1) / kContextStep * kContextStep;
    if (rooms.spare_ram) {
        const engine::MemoryUse use = use_of_ram(needed, rooms);
        const std::size_t reserved = rooms.in_ram && plan.reserves_cache > 0 ? use.state : 0;
        const std::size_t left = *rooms.spare_ram - std::min(*rooms.spare_ram, use.total());
        fitted.settings.cache.planned_ram = std::max(ram_cache_share(left, settings.cache), reserved);
    }
    fitted.layout = MemoryLayout::of(fitted.settings, dry_run.model(), needed);
    return fitted;
}

}  // namespace

std::size_t ram_cache_share(std::size_t spare_bytes, const CacheSettings& cache) {
    return spare_bytes / 3 / cache.ram_sharers;
}

bool can_pin_weights(const MemoryLayout& layout) {
    const auto in_ram = layout.memories.find(engine::kHostMemory);
    return in_ram != layout.memories.end() &&
           static_cast<double>(in_ram->second.weights) <=
               kMostPinnedShare * static_cast<double>(os::spare_memory().value_or(0));
}

Fitted fit(Settings settings, std::optional<std::size_t> spare_ram, bool always) {
    settings.drafts.choose_head(settings.model, settings.context);
    settings.context.rollback = settings.drafts.rollback();
    settings.context.extra_spares = settings.fit.device_checkpoints.value_or(0);
    if (!settings.fit.enabled && !always) return {.settings = settings};
    const Rooms rooms = rooms_for(settings, spare_ram);
    std::string failure(obstacle(settings, rooms));
    try {
        if (failure.empty()) return fitted_to(settings, rooms);
    } catch (const engine::Error& error) {
        failure = error.what();
    }
    if (always) throw InvalidInput("there is no plan: " + failure);
    spdlog::log(leaves_room_open(settings) ? spdlog::level::warn : spdlog::level::debug,
                "nothing is fitted to memory: {}", failure);
    return {.settings = settings};
}

Settings ready_to_load(Settings settings) {
    if (settings.aliases.empty()) settings.aliases = {settings.model.path.string()};
    Fitted fitted = fit(with_remembered_tuning(settings));
    // There may be less RAM now than at the tuning.
    if (!fitted.layout || !can_pin_weights(*fitted.layout)) fitted.settings.model.load.maps = settings.model.load.maps;
    for (const std::string& change : fitted.changes) spdlog::info("fitted to memory: {}", change);
    if (fitted.is_short && leaves_room_open(settings))
        spdlog::warn("less memory will stay free than --fit-target asks for");
    return fitted.settings;
}

}  // namespace reprise::serving
