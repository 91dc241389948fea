#include "serving/fitting.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/os.h"
#include "engine/footprint.h"
#include "engine/loading.h"
#include "engine/runtime.h"
#include "serving/memory_plan.h"

namespace reprise::serving {
namespace {

// Free memory less the margins. Devices that do not report their size are left out.
std::vector<Room> rooms_for(const std::vector<engine::Device>& gpus, const FitSettings& fit, std::size_t reserved) {
    std::vector<Room> rooms = free_memory(gpus);
    for (std::size_t i = 0; i < rooms.size(); ++i) {
        const std::size_t kept = fit.margins[std::min(i, fit.margins.size() - 1)] + (i == 0 ? reserved : 0);
        rooms[i].bytes -= std::min(rooms[i].bytes, kept);
    }
    std::erase_if(rooms, [](const Room& room) { return !room.is_known; });
    return rooms;
}

std::size_t adapter_bytes(const engine::ModelSettings& model) {
    std::size_t bytes = 0;
    for (const engine::ScaledFile& lora : model.adapters.loras)
        bytes += os::status_of(lora.path).value_or(os::FileStatus()).bytes;
    return bytes;
}

bool leaves_layers_open(const engine::ModelSettings& model) {
    return model.gpu_layers == engine::kFittedLayers && model.overrides.empty() && !model.cpu_experts &&
           model.cpu_expert_layers == 0 && model.cpu_dense_layers == 0 && model.devices.shares.empty();
}

// Tests whether a plan fits, on a model that is loaded without its weights.
class DryRun {
public:
    DryRun(Settings settings, std::vector<Room> rooms)
        : settings_(std::move(settings)), rooms_(std::move(rooms)), model_(dry(settings_.model)) {
        layers_ = engine::layer_count(model_);
        const int given = settings_.model.gpu_layers;
        wanted_ = {.context = settings_.context.size > 0 ? settings_.context.size : model_.facts().trained_context,
                   .gpu_layers = given < 0 ? layers_ : given,
                   .head = model_.head() == engine::HeadStatus::loaded};
        loaded_ = wanted_;
        const DraftSettings& drafts = settings_.drafts;
        if (drafts.kinds().model && !drafts.draft_model.path.empty())
            draft_model_.emplace(drafts.draft_model_beside(model_.settings()));
    }

    const MemoryPlan& wanted() const { return wanted_; }

    bool has_experts() const { return model_.metadata(model_.architecture_key("expert_count")).value_or("0") != "0"; }

    Settings settings_for(const MemoryPlan& plan) const {
        Settings settings = settings_;
        settings.context.size = plan.context;
        if (plan.gpu_layers != wanted_.gpu_layers) settings.model.gpu_layers = plan.gpu_layers;
        if (plan.head != wanted_.head) settings.model.heads = engine::Heads::none;
        for (const int layer : spread_layers(plan.cpu_expert_layers, layers_ - 1))
            settings.model.overrides.push_back(engine::experts_on_cpu(layer));
        return settings;
    }

    bool fits(const MemoryPlan& plan) {
        const Settings settings = settings_for(plan);
        loaded_.context = plan.context;
        if (std::exchange(loaded_, plan) != plan) model_ = dry(settings.model);

        engine::Footprint needed;
        engine::ContextSettings context = settings.context;
        if (draft_model_) needed = engine::footprint(*draft_model_, settings.drafts.draft_context_beside(context));
        context.head = plan.head;
        context.verify_size = speculation::kLongestDraft + 1;
        if (plan.head || draft_model_) context.rollback = settings.drafts.rollback();
        for (const auto& [memory, bytes] : engine::footprint(model_, context)) needed[memory] += bytes;
        for (const Room& room : rooms_) {
            spdlog::debug("fit: {} tokens, {} layers, {} without experts: {} of {} bytes in {}", plan.context,
                          plan.gpu_layers, plan.cpu_expert_layers, needed[room.memory], room.bytes, room.memory);
        }
        // Mapped weights can be paged in again, so weights that overflow the RAM must not cost all of the context.
        if (const Room& room = rooms_.front();
            room.memory == engine::kHostMemory && settings.model.load.maps != false) {
            const std::size_t weights = std::min<std::size_t>(model_.facts().bytes, needed[room.memory]);
            needed[room.memory] -= weights - std::min(weights, room.bytes / 2);
        }
        return std::ranges::all_of(rooms_, [&](const Room& room) { return needed[room.memory] <= room.bytes; });
    }

private:
    static engine::Model dry(engine::ModelSettings settings) {
        settings.is_dry = true;
        return engine::Model(settings);
    }

    Settings settings_;
    std::vector<Room> rooms_;
    engine::Model model_;
    std::optional<engine::Model> draft_model_;
    int layers_ = 0;
    MemoryPlan wanted_;
    MemoryPlan loaded_;  // What `model_` was loaded for.
};

void log_changes(const MemoryPlan& wanted, const MemoryPlan& plan) {
    if (plan.context != wanted.context)
        spdlog::info("fitted to memory: {} of the model's {} tokens of context (-c)", plan.context, wanted.context);
    if (plan.head != wanted.head) spdlog::info("fitted to memory: no MTP head (--spec-type)");
    if (plan.cpu_expert_layers > 0)
        spdlog::info("fitted to memory: the experts of {} layers stay on the CPU (--n-cpu-moe)",
                     plan.cpu_expert_layers);
    if (plan.gpu_layers != wanted.gpu_layers)
        spdlog::info("fitted to memory: {} of {} layers on the GPU (-ngl)", plan.gpu_layers, wanted.gpu_layers);
}

Settings fitted_to(Settings settings, const std::vector<Room>& rooms, bool shrinks_context, bool moves_layers) {
    // The engine would share the layers by free memory, which ignores the margins and may change before the load.
    if (moves_layers && rooms.size() > 1) {
        for (const Room& room : rooms) settings.model.devices.shares.push_back(static_cast<float>(room.bytes));
    }
    DryRun dry_run(settings, rooms);
    const MemoryPlan wanted = dry_run.wanted();
    const Leeway leeway{.min_context = shrinks_context ? settings.fit.min_context : wanted.context,
                        .drops_head = !settings.drafts.asked,
                        .moves_experts = moves_layers && dry_run.has_experts(),
                        .moves_layers = moves_layers};
    bool has_failed = false;
    const MemoryPlan plan = plan_memory(wanted, leeway, [&](const MemoryPlan& tried) {
        try {
            if (dry_run.fits(tried)) return true;
        } catch (const engine::Error& error) {
            spdlog::debug("fit: {}", error.what());  // Even a dry context can run out of memory.
        }
        has_failed = true;
        return false;
    });
    // A failure that has nothing to do with memory shows here, and then nothing is changed.
    const bool is_short = has_failed && !dry_run.fits(plan);
    log_changes(wanted, plan);
    if (is_short) spdlog::warn("less memory will stay free than --fit-target asks for");
    return dry_run.settings_for(plan);
}

// Chooses the context and the layers that the settings leave open, so that each device keeps its margin.
// It reads no weights. `reserved` bytes stay free on the first device, for what is loaded besides.
Settings fitted(Settings settings, std::size_t reserved) {
    if (!settings.fit.enabled) return settings;
    const std::vector<engine::Device> gpus = engine::gpus_for(settings.model);
    const bool shrinks_context = settings.context.size == 0 && !settings.fit.wants_whole_context;
    const bool moves_layers = !gpus.empty() && leaves_layers_open(settings.model);
    if (!shrinks_context && !moves_layers) return settings;

    const std::vector<Room> rooms = rooms_for(gpus, settings.fit, reserved + adapter_bytes(settings.model));
    const engine::SplitMode mode = settings.model.devices.split_mode;
    if (rooms.size() != std::max<std::size_t>(gpus.size(), 1)) {
        spdlog::warn("nothing is fitted to memory: a device does not tell how much is free");
    } else if (!gpus.empty() && (mode == engine::SplitMode::row || mode == engine::SplitMode::tensor)) {
        spdlog::warn("nothing is fitted to memory: that needs --split-mode layer or none");
    } else {
        try {
            return fitted_to(settings, rooms, shrinks_context, moves_layers);
        } catch (const engine::Error& error) {
            spdlog::warn("nothing is fitted to memory: {}", error.what());
        }
    }
    return settings;
}

}  // namespace

std::vector<Room> free_memory(const std::vector<engine::Device>& gpus) {
    std::vector<Room> rooms(gpus.size());
    for (std::size_t i = 0; i < gpus.size(); ++i) rooms[i] = {gpus[i].name, gpus[i].free, gpus[i].total > 0};
    if (const auto spare = os::spare_memory(); spare && gpus.empty()) rooms.push_back({engine::kHostMemory, *spare});
    return rooms;
}

Settings ready_to_load(Settings settings) {
    settings.model.heads = settings.drafts.heads();
    if (settings.aliases.empty()) settings.aliases = {settings.model.path.string()};
    // A projector's buffers are about as large as its weights.
    const std::size_t reserved =
        settings.projector.offloads ? 2 * os::status_of(settings.projector.path).value_or(os::FileStatus()).bytes : 0;
    return fitted(std::move(settings), reserved);
}

}  // namespace reprise::serving
