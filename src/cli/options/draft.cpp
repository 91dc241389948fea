// Speculative decoding. The draft model's threads are with the others.
#include <fmt/format.h>

#include "cli/options/engine.h"
#include "engine/heads/head_file.h"
#include "engine/model_file.h"

namespace reprise::cli {
namespace {

// Returns false if reprise has no such drafter.
bool add_draft_type(serving::Kinds& kinds, Text type) {
    if (type == "none") {
        kinds = {};
    } else if (type == "draft-mtp") {
        kinds.head = true;
    } else if (type == "draft-dflash") {
        kinds.dflash = true;
    } else if (type == "draft-dspark") {
        kinds.dspark = true;
    } else if (type == "draft-simple") {
        kinds.model = true;
    } else if (among(type, {"ngram-simple", "ngram-map-k", "ngram-map-k4v", "ngram-mod", "ngram-cache"})) {
        kinds.copier = true;
    } else {
        return false;
    }
    return true;
}

// If all the types are ones that reprise lacks, it drafts as it does without the flag.
void add_draft_types(Config& config, Text text) {
    std::optional<serving::Kinds>& asked = config.model.drafts.asked;
    for (const std::string& type : list_of(text)) {
        if (serving::Kinds kinds = asked.value_or(serving::Kinds()); add_draft_type(kinds, type)) {
            asked = kinds;
        } else if (type.starts_with("draft-") || type.starts_with("ngram-")) {
            config.log.notices.push_back(fmt::format("{} is ignored: reprise has no such drafter", type));
            config.has_foreign_draft_model = config.has_foreign_draft_model || type.starts_with("draft-");
        } else {
            throw InvalidInput(fmt::format(
                "must be none, draft-mtp, draft-dflash, draft-dspark, draft-simple or ngram-mod, not '{}'", type));
        }
    }
}

// The flag translates between two vocabularies, so the draft model beside it has other tokens.
Option replacing_option() {
    Option option = ignored("--spec-replace", "TARGET DRAFT", "a draft model must have the model's own tokens");
    option.apply = [notice = option.apply](Config& config, Text text) {
        notice(config, text);
        config.has_foreign_draft_model = true;
    };
    option.shapes_load = true;
    return option;
}

// Such a file is a draft head of a kind that reprise lacks, or in the format of a fork of llama.cpp.
bool is_foreign_head(const std::filesystem::path& path) {
    const std::string architecture = engine::ModelFile::read(path)->architecture();
    return among(architecture, {"eagle3", "dspark"}) || architecture.ends_with("assistant");
}

std::function<void(Config&, Text)> for_draft_model(void (*set)(engine::ModelSettings&, Text)) {
    return [set](Config& config, Text text) {
        set(config.model.drafts.draft_model, text);
        config.model.drafts.has_model_options = true;
    };
}

void set_micro_batch(engine::ContextSettings& context, Text text) {
    if (const int size = whole(text, 0); size > 0) context.micro_batch = size;
}

// clang-format off
std::vector<Option> self_tuned_options() {
    const std::string length = "each draft's length is chosen from measured acceptance and costs";
    const std::string match = "the copier takes the longest match, and learns how far to trust each length";
    const std::string lookup = "the copier drafts from the context, and needs no file";
    const std::string synthetic = "it would accept drafts that the model did not choose";
    std::vector<Option> all = {
        needless("--spec-draft-n-min LLAMA_ARG_SPEC_DRAFT_N_MIN", "N", length),
        needless("--draft-min --draft-n-min LLAMA_ARG_DRAFT_MIN", "N", length),
        needless("--spec-draft-p-split --draft-p-split LLAMA_ARG_SPEC_DRAFT_P_SPLIT LLAMA_ARG_DRAFT_P_SPLIT", "P", "drafts never branch"),
        needless("--spec-draft-sampling LLAMA_ARG_SPEC_DRAFT_SAMPLING", "KIND", "a drafter proposes its likeliest token, which leaves the model's distribution as it is"),
        needless("-cd --ctx-size-draft LLAMA_ARG_CTX_SIZE_DRAFT", "N", "the draft model's context is as long as the model's"),
        needless("-lcs --lookup-cache-static", "FILE", lookup),
        needless("-lcd --lookup-cache-dynamic", "FILE", lookup),
        needless("--spec-ngram-mod-n-min", "N", length),
        needless("--spec-ngram-mod-n-max", "N", length),
        needless("--spec-ngram-mod-n-match", "N", match),
        needless("--spec-ngram-check-rate", "N", "the copier looks for a match at every step"),
        needless("--spec-draft-backend-sampling LLAMA_ARG_SPEC_DRAFT_BACKEND_SAMPLING", "", "drafts are always picked on the CPU",
                 "--no-spec-draft-backend-sampling"),
    };
    for (const std::string_view kind : {"simple-", "map-k-", "map-k4v-", ""}) {
        all.push_back(needless(fmt::format("--spec-ngram-{}size-n", kind), "N", match));
        all.push_back(needless(fmt::format("--spec-ngram-{}size-m", kind), "N", length));
        all.push_back(needless(fmt::format("--spec-ngram-{}min-hits", kind), "N", match));
    }
    all.push_back(replacing_option());
    all.push_back(refused("--spec-synth-len LLAMA_ARG_SPEC_SYNTH_LEN", "N", synthetic));
    all.push_back(refused("--spec-synth-rates LLAMA_ARG_SPEC_SYNTH_RATES", "P,...", synthetic));
    return all;
}
// clang-format on

}  // namespace

void settle_draft_model(Config& config) {
    serving::DraftSettings& drafts = config.model.drafts;
    std::string& repository = config.model.download.draft_repository;
    if (const auto head = engine::HeadFile::find(drafts.draft_model.path); head && !head->has_model) return;
    if (!config.has_foreign_draft_model && !is_foreign_head(drafts.draft_model.path)) return;
    if (const std::string name = repository.empty() ? drafts.draft_model.path.string() : repository; !name.empty())
        config.log.notices.push_back(fmt::format("the draft model {} is ignored: reprise has no drafter for it", name));
    repository.clear();
    drafts.draft_model.path.clear();
    drafts.has_model_options = false;
    if (drafts.asked) drafts.asked->model = false;
}

std::function<void(Config&, Text)> for_draft_context(ContextSetter set) {
    return [set = std::move(set)](Config& config, Text text) {
        engine::ContextSettings trial;  // So that a bad value is named with its flag.
        set(trial, text);
        config.model.drafts.has_model_options = true;
        config.model.drafts.context_changes.emplace_back(
            [set, text](engine::ContextSettings& context) { set(context, text); });
    };
}

// clang-format off
std::vector<Option> draft_options() {
    std::vector<Option> all = {
        {"--spec-type LLAMA_ARG_SPEC_TYPE", "TYPES", "what drafts: none, or draft-mtp, draft-dflash, draft-dspark, draft-simple and ngram-mod, separated by commas (default: all there are)",
         add_draft_types, true},
        toggle("--spec-default", "", "add ngram-mod to --spec-type",
         [](Config& c, bool on) { c.model.drafts.adds_copier = on; }),
        {"--spec-draft-n-max LLAMA_ARG_SPEC_DRAFT_N_MAX", "N", "draft this many tokens, whether it pays or not; more than 63 counts as 63 (default: chosen at each step)",
         [](Config& c, Text v) { c.model.drafts.control.length = whole(v, 0); }},
        {"--draft-max --draft --draft-n LLAMA_ARG_DRAFT_MAX", "N", "the longest draft that may be chosen (default: 63)",
         [](Config& c, Text v) { c.model.drafts.control.longest = whole(v, 0); }},
        {"--spec-draft-p-min --draft-p-min LLAMA_ARG_SPEC_DRAFT_P_MIN LLAMA_ARG_DRAFT_P_MIN", "P", "end a model's draft before a token that it finds less likely (default: 0)",
         [](Config& c, Text v) { c.model.drafts.control.min_confidence = probability(v); }},
        {"-md --model-draft --spec-draft-model LLAMA_ARG_SPEC_DRAFT_MODEL LLAMA_ARG_MODEL_DRAFT", "FILE", "a draft head, or a smaller GGUF model with the same tokens, to draft with",
         [](Config& c, Text v) { c.model.drafts.draft_model.path = v; }},
        {"-ngld --gpu-layers-draft --n-gpu-layers-draft --spec-draft-ngl LLAMA_ARG_N_GPU_LAYERS_DRAFT", "N", "as -ngl, for the draft model (default: all)",
         for_draft_model(set_gpu_layers)},
        {"-devd --device-draft --spec-draft-device", "NAMES", "as -dev, for the draft model (default: the model's)",
         for_draft_model(set_devices)},
        {"-otd --override-tensor-draft --spec-draft-override-tensor", "PATTERN=BUFFER,...", "as -ot, for the draft model",
         for_draft_model(add_tensor_overrides), true},
        {"-cmoed --cpu-moe-draft --spec-draft-cpu-moe LLAMA_ARG_SPEC_DRAFT_CPU_MOE LLAMA_ARG_CPU_MOE_DRAFT", "", "as -cmoe, for the draft model",
         for_draft_model([](engine::ModelSettings& m, Text v) { m.cpu_experts = v == "on"; })},
        {"-ncmoed --n-cpu-moe-draft --spec-draft-n-cpu-moe --spec-draft-ncmoe LLAMA_ARG_SPEC_DRAFT_N_CPU_MOE LLAMA_ARG_N_CPU_MOE_DRAFT", "N", "as -ncmoe, for the draft model",
         for_draft_model(set_cpu_expert_layers)},
        {"-ctkd --cache-type-k-draft --spec-draft-type-k LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_K LLAMA_ARG_CACHE_TYPE_K_DRAFT", "TYPE", "as -ctk, for the draft model (default: the model's)",
         for_draft_context([](engine::ContextSettings& c, Text v) { c.key_type = cache_type(v); })},
        {"-ctvd --cache-type-v-draft --spec-draft-type-v LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_V LLAMA_ARG_CACHE_TYPE_V_DRAFT", "TYPE", "as -ctv, for the draft model (default: the model's)",
         for_draft_context([](engine::ContextSettings& c, Text v) { c.value_type = cache_type(v); })},
        {"--spec-draft-n-ubatch LLAMA_ARG_SPEC_DRAFT_N_UBATCH", "N", "as -ub, for the draft model; 0 is the model's (default: 0)",
         for_draft_context(set_micro_batch)},
    };
    std::ranges::move(self_tuned_options(), std::back_inserter(all));
    return all;
}
// clang-format on

}  // namespace reprise::cli
