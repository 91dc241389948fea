// What changes the model's logits. Each of these is part of the cache's identity.
#include <fmt/format.h>

#include "base/numbers.h"
#include "cli/options/engine.h"

namespace reprise::cli {
namespace {

void set_growth(Config& config, Text text) {
    const float growth = finite(text);
    if (growth < std::numeric_limits<float>::min()) throw InvalidInput(fmt::format("must be above 0, not {}", text));
    config.model.context.rope.scale = 1 / growth;
}

void add_files(std::vector<engine::ScaledFile>& files, Text text) {
    for (const std::string& path : split(text, ',')) files.push_back({.path = path});
}

// An older llama-server took the scale as a second word.
void add_scaled_files(std::vector<engine::ScaledFile>& files, Text text) {
    for (const std::string& entry : split(text, ',')) {
        const std::size_t mark = entry.find_last_of(": ");
        if (mark == std::string::npos) throw InvalidInput(fmt::format("must be FILE:SCALE, not '{}'", entry));
        files.push_back({.path = entry.substr(0, mark), .scale = finite(entry.substr(mark + 1))});
    }
}

void set_layer_range(Config& config, Text text) {
    const std::vector<std::string> ends = split(text, ' ');
    if (ends.size() != 2) throw InvalidInput(fmt::format("must be two layers, not '{}'", text));
    engine::AdapterSettings& adapters = config.model.model.adapters;
    adapters.first_layer = whole(ends[0], -1);
    adapters.last_layer = whole(ends[1], -1);
    if (adapters.last_layer > 0 && adapters.last_layer < adapters.first_layer)
        throw InvalidInput(fmt::format("must not end before it starts, as '{}' does", text));
}

engine::MetadataValue metadata_value(Text type, Text text) {
    if (type == "float") return number(text);
    if (type == "bool") return choice(text, {"false", "true"}) == 1;
    if (type == "str") return text;
    if (type != "int") throw InvalidInput(fmt::format("has the type '{}', not int, float, bool or str", type));
    if (const auto value = as_number<std::int64_t>(text)) return *value;
    throw InvalidInput(fmt::format("must have a whole number after int:, not '{}'", text));
}

void add_metadata(Config& config, Text text) {
    for (const std::string& entry : split(text, ',')) {
        const std::size_t equals = entry.find('=');
        const std::size_t colon = entry.find(':', equals);
        if (equals == 0 || colon == std::string::npos)
            throw InvalidInput(fmt::format("must be KEY=TYPE:VALUE, not '{}'", entry));
        const std::string value = entry.substr(colon + 1);
        if (std::max(equals, value.size()) > engine::kLongestOverride)
            throw InvalidInput(fmt::format("takes keys and values of up to {} bytes", engine::kLongestOverride));
        // As in llama-server, the first for a key counts.
        config.model.model.metadata.emplace(entry.substr(0, equals),
                                            metadata_value(entry.substr(equals + 1, colon - equals - 1), value));
    }
}

}  // namespace

// clang-format off
std::vector<Option> rope_options() {
    return {
        {"--rope-scaling LLAMA_ARG_ROPE_SCALING_TYPE", "KIND", "how positions are stretched: none, linear or yarn (default: the model's, or linear)",
         [](Config& c, Text v) { c.model.context.rope.scaling = static_cast<engine::RopeScaling>(choice(v, {"none", "linear", "yarn"})); }},
        {"--rope-scale LLAMA_ARG_ROPE_SCALE", "N", "stretch them for a context N times as long; -c gives its size", set_growth},
        {"--rope-freq-scale LLAMA_ARG_ROPE_FREQ_SCALE", "N", "as --rope-scale 1/N",
         [](Config& c, Text v) { c.model.context.rope.scale = not_negative(v); }},
        {"--rope-freq-base LLAMA_ARG_ROPE_FREQ_BASE", "N", "the base of RoPE's frequencies (default: the model's)",
         [](Config& c, Text v) { c.model.context.rope.base = not_negative(v); }},
        {"--yarn-orig-ctx LLAMA_ARG_YARN_ORIG_CTX", "N", "the context before stretching (default: the model's)",
         [](Config& c, Text v) { c.model.context.rope.yarn_original_context = whole(v, 0); }},
        {"--yarn-ext-factor LLAMA_ARG_YARN_EXT_FACTOR", "N", "how far YaRN leaves high frequencies alone; 0 stretches all",
         [](Config& c, Text v) { c.model.context.rope.yarn_mix = finite(v); }},
        {"--yarn-attn-factor LLAMA_ARG_YARN_ATTN_FACTOR", "N", "a factor on the size of rotated queries and keys",
         [](Config& c, Text v) { c.model.context.rope.yarn_magnitude = finite(v); }},
        {"--yarn-beta-fast LLAMA_ARG_YARN_BETA_FAST", "N", "frequencies with more turns in the original context are not stretched",
         [](Config& c, Text v) { c.model.context.rope.yarn_fast = finite(v); }},
        {"--yarn-beta-slow LLAMA_ARG_YARN_BETA_SLOW", "N", "those with fewer turns are stretched in full",
         [](Config& c, Text v) { c.model.context.rope.yarn_slow = finite(v); }},
    };
}

std::vector<Option> adapter_options() {
    return {
        {"--lora", "FILE,...", "LoRA adapters, for every request; adds up if repeated",
         [](Config& c, Text v) { add_files(c.model.model.adapters.loras, v); }, true},
        {"--lora-scaled", "FILE:SCALE,...", "the same, each with its strength",
         [](Config& c, Text v) { add_scaled_files(c.model.model.adapters.loras, v); }, true},
        refused("--lora-init-without-apply", "", "adapters cannot be switched while serving, since all saved state depends on them"),
        {"--control-vector", "FILE,...", "control vectors, which are summed; adds up if repeated",
         [](Config& c, Text v) { add_files(c.model.model.adapters.control_vectors, v); }, true},
        {"--control-vector-scaled", "FILE:SCALE,...", "the same, each with its strength",
         [](Config& c, Text v) { add_scaled_files(c.model.model.adapters.control_vectors, v); }, true},
        {"--control-vector-layer-range", "FIRST LAST", "the layers that they steer (default: all)", set_layer_range},
        {"--override-kv", "KEY=TYPE:VALUE,...", "replace entries of the model's metadata; TYPE is int, float, bool or str; adds up if repeated",
         add_metadata, true},
    };
}
// clang-format on

}  // namespace reprise::cli
