#include "serving/memory/layout.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/context_handle.h"
#include "engine/devices.h"
#include "engine/heads/head_file.h"

namespace reprise::serving {
namespace {

std::size_t rounded_mebibytes(std::size_t bytes) { return (bytes + (std::size_t{1} << 19U)) >> 20U; }

std::string describe_layers(const MemoryLayout& layout) {
    if (layout.gpu_layers == 0) return "all on the CPU";
    std::string text = fmt::format("{} of {} on the GPU", layout.gpu_layers, layout.layers);
    if (layout.cpu_expert_layers > 0) text += fmt::format("; the experts of {} in RAM", layout.cpu_expert_layers);
    if (layout.cpu_dense_layers > 0)
        text += fmt::format("; the feed-forward weights of {} in RAM", layout.cpu_dense_layers);
    if (layout.expert_cache_bytes > 0)
        text += fmt::format("; {} MiB to cache experts", rounded_mebibytes(layout.expert_cache_bytes));
    return text;
}

}  // namespace

MemoryLayout MemoryLayout::of(const Settings& settings, const engine::Model& model, engine::Footprint memories) {
    const engine::ModelSettings& placed = settings.model;
    const int layers = engine::layer_count(model);
    const int gpu_layers = placed.gpu_layers < 0 ? layers : std::min(layers, placed.gpu_layers);
    const int given_experts = placed.cpu_experts ? layers : placed.cpu_expert_layers;
    const int given = model.has_experts() ? given_experts : placed.cpu_dense_layers;
    const int moved = std::min(layers - 1, given + settings.fit.moved_layers);
    std::erase_if(memories, [](const auto& memory) { return memory.second.total() == 0; });
    return {.context = settings.context.size,
            .sequences = settings.context.sequences,
            .micro_batch = engine::micro_batch_of(settings.context),
            .layers = layers,
            .gpu_layers = engine::gpus_for(placed).empty() ? 0 : gpu_layers,
            .cpu_expert_layers = model.has_experts() ? moved : 0,
            .cpu_dense_layers = model.has_experts() ? 0 : moved,
            .has_head = model.head() == engine::HeadStatus::loaded,
            .head_kind = model.head_kind(),
            .rollback = settings.context.rollback,
            .device_checkpoints = engine::extra_spares_of(settings.context),
            .expert_cache_bytes = settings.context.expert_cache_bytes,
            .ram_cache_bytes = settings.cache.ram.value_or(settings.cache.planned_ram.value_or(0)),
            .stages = settings.context.stages,
            .memories = std::move(memories)};
}

std::vector<std::pair<std::string, std::string>> MemoryLayout::lines() const {
    std::vector<std::pair<std::string, std::string>> all = {
        {"context", fmt::format("{} tokens for up to {} request{}, in micro-batches of {}", context, sequences,
                                sequences == 1 ? "" : "s", micro_batch)},
        {"layers", describe_layers(*this)},
        {"spares", fmt::format("{} more checkpoints on the device; {} head {}, rollback {}", device_checkpoints,
                               engine::name_of(head_kind), has_head ? "on" : "off", rollback)}};
    for (const auto& [size, bytes] : stages)
        all.emplace_back(
            "lent", fmt::format("while {} tokens are enough, {} MiB cache experts", size, rounded_mebibytes(bytes)));
    for (const auto& [memory, use] : memories) {
        all.emplace_back("memory", fmt::format("{} has {} MiB: {} of weights, {} of KV and state, {} to compute in",
                                               memory, rounded_mebibytes(use.total()), rounded_mebibytes(use.weights),
                                               rounded_mebibytes(use.state), rounded_mebibytes(use.compute)));
    }
    return all;
}

}  // namespace reprise::serving
