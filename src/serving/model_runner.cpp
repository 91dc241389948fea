#include "serving/model_runner.h"

#include <spdlog/spdlog.h>

#include "base/errors.h"
#include "base/os.h"
#include "base/units.h"
#include "serving/memory/fitting.h"

namespace reprise::serving {
namespace {

// Call it once the weights and the context have taken their memory.
std::size_t default_ram_budget(const StateShape& shape, const CacheSettings& cache) {
    // With less, nothing could pass through to the disk.
    const std::size_t least = (std::size_t{64} << 20U) + (2 * shape.whole_checkpoint_bytes());
    return std::max(least, cache.planned_ram.value_or(ram_cache_share(os::spare_memory().value_or(0), cache)));
}

}  // namespace

ModelRunner::ModelRunner(const Settings& settings, const engine::Weights& weights, const engine::Model& model,
                         std::string_view chat_template)
    : drafters_(settings.drafts, model, settings.context),
      context_(drafters_.make_context(model)),
      context_size_(context_.limit()),
      faults_(SelfCheck(settings, model, context_).faults_at_load()),
      ram_budget_(saves_state() ? settings.cache.ram.value_or(default_ram_budget(context_.shape(), settings.cache))
                                : 0),
      layout_(drafters_.layout(settings, model, context_)),
      identity_(engine::Identity::of(weights, model, settings.context, context_size_)),
      cache_folder_(settings.cache, identity_, chat_template),
      engine_thread_(context_, scheduling(settings)) {
    layout_.ram_cache_bytes = ram_budget_;
    log_start(model);
}

scheduler::Settings ModelRunner::scheduling(const Settings& settings) {
    const scheduler::Settings plain{.cache = {.ram_bytes = ram_budget_,
                                              .pinned_costs = settings.cache.pinned_costs,
                                              .disk = saves_state() ? cache_folder_.states() : nullptr,
                                              .short_call = std::max(cache::kShortCall, settings.context.offload_batch),
                                              .warms_up = settings.warms_up},
                                    .stats = &stats_};
    return faults_.contains(kv::Reuse::drafts) ? plain : drafters_.join(context_, plain);
}

void ModelRunner::log_start(const engine::Model& model) const {
    const StateShape& shape = context_.shape();
    const cache::Costs& costs = engine_thread_.first_costs();
    const std::size_t checkpoint = shape.whole_checkpoint_bytes();
    spdlog::info("model: {}", model.facts().description);
    for (const auto& [label, text] : layout_.lines()) spdlog::info("{}: {}", label, text);
    spdlog::info("state: {} a token{}", describe_size(shape.bytes_per_token()),
                 checkpoint > 0 ? fmt::format(", {} a checkpoint", describe_size(checkpoint)) : "");
    if (shape.whole) spdlog::info("this model's memory cannot be cut, so each checkpoint holds all tokens before it");
    spdlog::info("costs: {:.3f} ms a prompt token ({}), {:.2f} ms for one more engine call, {:.3f} ms to copy a MiB",
                 1e3 * costs.token, describe_speed(1 / std::max(costs.token, 1e-6)), 1e3 * costs.split,
                 1e3 * costs.copy(std::size_t{1} << 20U));
    spdlog::info("RAM for saved state: {} (--cache-ram)", describe_budget(ram_budget_));
    cache_folder_.log_start();
    if (checkpoint > ram_budget_ && saves_state()) {
        spdlog::warn("--cache-ram cannot hold one checkpoint: a prompt is reused only if it continues a live one");
    }
}

ModelRunner::CacheView ModelRunner::view_cache(const Scope& scope) {
    const store::Disk* disk = cache_folder_.states();
    return {.snapshot = engine_thread_.snapshot(scope),
            .ram = {.used = totals().ram_bytes, .budget = ram_budget_},
            .disk_budget = disk == nullptr ? 0 : disk->budget()};
}

kv::SubmitTask ModelRunner::submitter() {
    return [this](kv::ControlTask task) { engine_thread_.run_task(std::move(task)); };
}

kv::SlotFile ModelRunner::slot_file(const std::filesystem::path& path, const Scope& scope) const {
    if (!saves_state())
        throw InvalidInput("slots cannot be saved or restored: the self-check has failed, as the log says");
    return {
        .path = path, .identity = identity_.text, .scope = scope, .shape = shape(), .usable_cells = context_size_ - 1};
}

kv::SlotContents ModelRunner::save(const std::filesystem::path& file, const Scope& scope, const Tokens& tokens) {
    return kv::export_slot(submitter(), slot_file(file, scope), tokens);
}

kv::SlotContents ModelRunner::load(const std::filesystem::path& file, const Scope& scope) {
    return kv::import_slot(submitter(), slot_file(file, scope));
}

int ModelRunner::erase(const Path& path) {
    std::optional<int> erased;
    while (!erased) {
        kv::run_to_end(submitter(), [&](const kv::EngineAccess& access) {
            erased = access.kv.erase(path);
            return true;
        });
    }
    return *erased;
}

}  // namespace reprise::serving
