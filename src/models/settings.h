#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "engine/sampling_settings.h"
#include "engine/settings.h"
#include "scheduler/settings.h"

namespace reprise::models {

struct Settings {
    engine::ModelSettings model;
    engine::ContextSettings context;
    scheduler::Settings scheduler;
    std::vector<std::string> aliases;
    std::filesystem::path template_file;
    std::string template_variables;  // A JSON object, or empty.
    std::filesystem::path prompt_log;
    int most_tokens = -1;
    // The flags' changes to the sampling defaults. They apply after the model file's.
    std::vector<std::function<void(engine::SamplingSettings&)>> sampling;
};

}  // namespace reprise::models
