#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cache/cost_meter.h"
#include "drafters/settings.h"
#include "engine/projector_settings.h"
#include "engine/settings.h"
#include "hub/settings.h"
#include "models/reply_settings.h"

namespace reprise::models {

struct ChatSettings {
    bool recall = true;
    bool works_ahead = true;
    bool keeps_billing_header = false;
};

// Sizes are in bytes. What is not given follows the machine.
struct CacheSettings {
    std::optional<std::size_t> ram;
    std::optional<std::size_t> disk;
    std::filesystem::path folder;
    cache::PinnedCosts pinned_costs;
};

struct Settings {
    engine::ModelSettings model;
    engine::ContextSettings context;
    engine::ProjectorSettings projector;
    hub::Settings download;
    CacheSettings cache;
    drafters::Settings drafts;
    std::vector<std::string> aliases;
    std::filesystem::path template_file;
    std::string template_variables;  // A JSON object, or empty.
    std::filesystem::path prompt_log;
    int most_tokens = -1;
    bool loads_at_start = false;  // As one of several.
    ReasoningSettings reasoning;
    ChatSettings chat;
    // The flags' changes to the sampling defaults. They apply after the model file's.
    std::vector<std::function<void(engine::SamplingSettings&)>> sampling;
};

}  // namespace reprise::models
