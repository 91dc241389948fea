#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/sampling/settings.h"
#include "grammar/demands.h"

namespace reprise::generate {

struct ReasoningSettings {
    bool split = true;  // Otherwise it stays in the content.
    int budget = -1;    // In tokens. Negative: no limit.
    std::string budget_message;

    // Takes llama-server's names. Throws InvalidInput, which says what is allowed.
    void set_format(std::string_view name);
};

// A request's generation parameters.
struct ReplySettings {
    engine::SamplingSettings sampling;
    std::vector<std::string> stops;
    int max_tokens = -1;    // Negative: until the context is full.
    int choices = 1;        // Replies to each prompt.
    bool is_cached = true;  // Otherwise the request neither reads nor fills the cache.
    bool shows_control_tokens = false;
    ReasoningSettings reasoning;
    grammar::Demands demands;
    bool repeats_beginning = true;  // Echo a prefix of the reply that the client wrote.
    bool streams_calls = false;     // The client gets a long call while it is written.
    std::optional<int> slot;
    std::optional<int> logprobs;    // The number of top logprobs to report for each token.
    bool sampled_logprobs = false;  // Report probabilities after the samplers, not the model's log-probabilities.
};

}  // namespace reprise::generate
