#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/sampling_settings.h"
#include "grammar/demands.h"

namespace reprise::models {

struct ReasoningSettings {
    bool split = true;  // Otherwise it stays in the content.
    int budget = -1;    // In tokens. Negative: no limit.
    std::string budget_message;

    // Takes llama-server's names. Throws InvalidInput, which says what is allowed.
    void set_format(std::string_view name);
};

// How to generate, whatever the prompt.
struct ReplySettings {
    engine::SamplingSettings sampling;
    std::vector<std::string> stops;
    int most_tokens = -1;  // Negative: until the context is full.
    int choices = 1;       // Replies to each prompt.
    bool reuse = true;
    bool shows_control_tokens = false;
    ReasoningSettings reasoning;
    grammar::Demands demands;
    bool repeats_beginning = true;  // Where the client has written one.
    std::optional<int> slot;
    std::optional<int> odds;    // How many rivals of each token to report.
    bool sampled_odds = false;  // Report probabilities after the samplers, not the model's log-probabilities.
};

}  // namespace reprise::models
