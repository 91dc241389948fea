// What lies where: the same account for a plan, the start-up log, `reprise doctor` and /props.
#pragma once

#include <string>
#include <vector>

#include "engine/footprint.h"
#include "serving/settings.h"

namespace reprise::serving {

struct MemoryLayout {
    int context = 0;
    int sequences = 0;
    int micro_batch = 0;
    int layers = 0;  // These two count the output layer too.
    int gpu_layers = 0;
    int cpu_expert_layers = 0;
    int cpu_dense_layers = 0;
    bool has_head = false;
    engine::HeadKind head_kind = engine::HeadKind::mtp;
    int rollback = 0;
    int device_checkpoints = 0;
    std::size_t expert_cache_bytes = 0;
    std::size_t ram_cache_bytes = 0;
    std::vector<engine::ContextStage> stages;
    engine::Footprint memories;

    // `settings` must be ready to load, and `memories` count the draft model too.
    static MemoryLayout of(const Settings& settings, const engine::Model& model, engine::Footprint memories);

    // Returns pairs of a label and a text for people.
    std::vector<std::pair<std::string, std::string>> lines() const;
};

}  // namespace reprise::serving
