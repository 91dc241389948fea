// Where the weights go, and how the context is set up.
#include <fmt/ranges.h>

#include <regex>
#include <tuple>

#include "config/options.h"
#include "config/values.h"

namespace reprise::config {
namespace {

constexpr int kMostSequences = 255;  // The engine has 256, and one is the spare.
constexpr int kMostThreads = 512;

engine::FlashAttention flash_attention(Text text) {
    const std::optional<bool> on = on_or_off(text);
    if (!on) return engine::FlashAttention::automatic;
    return *on ? engine::FlashAttention::on : engine::FlashAttention::off;
}

std::string cache_type(Text text) {
    const std::initializer_list<std::string_view> types = {"f32",  "f16",    "bf16", "q8_0", "q4_0",
                                                           "q4_1", "iq4_nl", "q5_0", "q5_1"};
    if (!among(text, types))
        throw InvalidInput(fmt::format("must be one of {}, not '{}'", fmt::join(types, ", "), text));
    return text;
}

void add_overrides(Config& config, Text text) {
    for (const std::string& entry : split(text, ',')) {
        const std::size_t equals = entry.rfind('=');
        if (equals == std::string::npos) throw InvalidInput(fmt::format("must be PATTERN=BUFFER, not '{}'", entry));
        const std::string pattern = entry.substr(0, equals);
        try {
            std::ignore = std::regex(pattern);
        } catch (const std::regex_error& error) {
            throw InvalidInput(fmt::format("has the invalid pattern '{}': {}", pattern, error.what()));
        }
        config.model.model.overrides.push_back({.pattern = pattern, .buffer_type = entry.substr(equals + 1)});
    }
}

void set_parallel(Config& config, Text text) {
    if (text != "-1") config.model.context.sequences = whole(text, 1, kMostSequences);
}

int gpu_layers(Text text) { return among(text, {"all", "auto"}) ? -1 : whole(text, -2); }

void add_draft_types(Config& config, Text text) {
    std::optional<drafters::Kinds>& asked = config.model.drafts.asked;
    drafters::Kinds kinds = asked.value_or(drafters::Kinds());
    const std::initializer_list<std::string_view> copiers = {"ngram-simple", "ngram-map-k", "ngram-map-k4v",
                                                             "ngram-mod", "ngram-cache"};
    for (const std::string& type : split(text, ',')) {
        if (type == "none") {
            kinds = {};
        } else if (type == "draft-mtp") {
            kinds.head = true;
        } else if (type == "draft-simple") {
            kinds.model = true;
        } else if (among(type, copiers)) {
            kinds.copier = true;
        } else {
            throw InvalidInput(fmt::format("must be none, draft-mtp, draft-simple, {}; reprise has no drafter '{}'",
                                           fmt::join(copiers, ", "), type));
        }
    }
    asked = kinds;
}

}  // namespace

// clang-format off
std::vector<Option> engine_options() {
    return {
        {"-m --model", "FILE", "the GGUF model",
         [](Config& c, Text v) { c.model.model.path = v; }},
        {"-c --ctx-size", "N", "tokens of context, shared by all requests; 0 is the model's (default: 0)",
         [](Config& c, Text v) { c.model.context.size = whole(v, 0); }},
        {"-np --parallel", "N", "requests computed at once (default: 4)", set_parallel},
        {"-b --batch-size", "N", "most tokens in one engine call (default: 2048)",
         [](Config& c, Text v) { c.model.context.batch = whole(v, 1); }},
        {"-ub --ubatch-size", "N", "most tokens in one micro-batch (default: 512)",
         [](Config& c, Text v) { c.model.context.micro_batch = whole(v, 1); }},
        {"-t --threads", "N", "CPU threads (default: one per core)",
         [](Config& c, Text v) { c.model.context.threads = whole(v, -1, kMostThreads); }},
        {"-tb --threads-batch", "N", "CPU threads for prompts (default: as -t)",
         [](Config& c, Text v) { c.model.context.batch_threads = whole(v, -1, kMostThreads); }},
        {"-ngl --gpu-layers --n-gpu-layers", "N", "layers on the GPU: a number, all or auto (default: all)",
         [](Config& c, Text v) { c.model.model.gpu_layers = gpu_layers(v); }},
        {"-ot --override-tensor", "PATTERN=BUFFER,...", "where matching tensors go; adds up if repeated",
         add_overrides, true},
        {"-ncmoe --n-cpu-moe", "N", "keep the experts of the first N layers on the CPU",
         [](Config& c, Text v) { c.model.model.cpu_expert_layers = whole(v, 0, 4096); }},
        {"-fa --flash-attn", "on|off|auto", "flash attention (default: auto)",
         [](Config& c, Text v) { c.model.context.flash_attention = flash_attention(v); }},
        {"-ctk --cache-type-k", "TYPE", "the type of cached keys (default: f16)",
         [](Config& c, Text v) { c.model.context.key_type = cache_type(v); }},
        {"-ctv --cache-type-v", "TYPE", "the type of cached values (default: f16)",
         [](Config& c, Text v) { c.model.context.value_type = cache_type(v); }},
        {"--spec-type", "TYPES", "what drafts: none, or draft-mtp, draft-simple and ngram-mod, separated by commas (default: all there are)",
         add_draft_types, true},
        {"--spec-draft-n-max", "N", "draft this many tokens, whether it pays or not; more than 63 counts as 63 (default: chosen at each step)",
         [](Config& c, Text v) { c.model.drafts.control.length = whole(v, 0); }},
        {"--spec-draft-p-min --draft-p-min", "P", "end a model's draft before a token that it finds less likely (default: 0)",
         [](Config& c, Text v) { c.model.drafts.control.least_confidence = probability(v); }},
        {"-md --model-draft --spec-draft-model", "FILE", "a smaller GGUF model with the same tokens, to draft with",
         [](Config& c, Text v) { c.model.drafts.draft_model.path = v; }},
        {"-ngld --gpu-layers-draft --spec-draft-ngl", "N", "as -ngl, for that model (default: all)",
         [](Config& c, Text v) { c.model.drafts.draft_model.gpu_layers = gpu_layers(v); }},
    };
}
// clang-format on

}  // namespace reprise::config
