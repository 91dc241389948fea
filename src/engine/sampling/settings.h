#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "types/token.h"

namespace reprise::engine {

enum class Stage : std::uint8_t {
    penalties,
    dry,
    top_n_sigma,
    top_k,
    typical_p,
    top_p,
    min_p,
    xtc,
    temperature,
    adaptive_p,
    retired,  // Older clients still name it. It does nothing.
};

struct LogitBias {
    Token token = 0;
    float bias = 0;
};

// The defaults are llama-server's.
struct SamplingSettings {
    static constexpr std::uint32_t kRandomSeed = std::numeric_limits<std::uint32_t>::max();

    std::uint32_t seed = kRandomSeed;
    float temperature = 0.8F;
    float dynatemp_range = 0;
    float dynatemp_exponent = 1;
    int top_k = 40;
    float top_p = 0.95F;
    float min_p = 0.05F;
    float top_n_sigma = -1;
    float xtc_probability = 0;
    float xtc_threshold = 0.1F;
    float typical_p = 1;
    int repeat_last_n = 64;
    float repeat_penalty = 1;
    float presence_penalty = 0;
    float frequency_penalty = 0;
    float dry_multiplier = 0;
    float dry_base = 1.75F;
    int dry_allowed_length = 2;
    int dry_penalty_last_n = 64;
    int mirostat = 0;
    float mirostat_tau = 5;
    float mirostat_eta = 0.1F;
    float adaptive_target = -1;
    float adaptive_decay = 0.9F;
    int min_keep = 0;
    bool ignore_eos = false;
    std::vector<std::string> dry_sequence_breakers = {"\n", ":", "\"", "*"};
    std::vector<LogitBias> logit_bias;
    std::vector<Stage> stages = {Stage::penalties, Stage::dry,       Stage::top_n_sigma,
                                 Stage::top_k,     Stage::typical_p, Stage::top_p,
                                 Stage::min_p,     Stage::xtc,       Stage::temperature};
};

// One number of SamplingSettings under all its names, for flags, requests and model files alike.
struct SamplingNumber {
    std::string_view field;
    std::string_view flags;     // Separated by spaces.
    std::string_view gguf_key;  // After "general.sampling."; empty if there is none.
    std::variant<int SamplingSettings::*, float SamplingSettings::*, std::uint32_t SamplingSettings::*> member;
    double lowest;
    double highest;
    std::string_view help;

    bool is_whole() const { return !std::holds_alternative<float SamplingSettings::*>(member); }
    double get(const SamplingSettings& settings) const;
    // Throws InvalidInput, which says what is allowed.
    void set(SamplingSettings& settings, double value) const;
};

std::span<const SamplingNumber> sampling_numbers();

std::string_view name_of(Stage stage);
// These throw InvalidInput on an unknown stage.
Stage stage_named(std::string_view name);
std::vector<Stage> stages_from_list(std::string_view names);       // "top_k;temperature"
std::vector<Stage> stages_from_letters(std::string_view letters);  // "kt"

}  // namespace reprise::engine
