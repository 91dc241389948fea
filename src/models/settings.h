#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "engine/settings.h"
#include "models/reply_settings.h"
#include "scheduler/settings.h"

namespace reprise::models {

struct ChatSettings {
    bool recall = true;
    bool works_ahead = true;
    bool keeps_billing_header = false;
};

struct Settings {
    engine::ModelSettings model;
    engine::ContextSettings context;
    scheduler::Settings scheduler;
    std::vector<std::string> aliases;
    std::filesystem::path template_file;
    std::string template_variables;  // A JSON object, or empty.
    std::filesystem::path prompt_log;
    int most_tokens = -1;
    ReasoningSettings reasoning;
    ChatSettings chat;
    // The flags' changes to the sampling defaults. They apply after the model file's.
    std::vector<std::function<void(engine::SamplingSettings&)>> sampling;
};

}  // namespace reprise::models
