#include "serving/first_load.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>

#include "base/os.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "engine/backends.h"
#include "engine/devices.h"
#include "engine/runtime.h"
#include "store/layout.h"

namespace reprise::serving {
namespace {

// The check computes about eight times as many tokens.
constexpr int kLengthAtLoad = 32;

// The exactness tests run these on the CPU, with Debian's build of the engine for x86-64.
constexpr auto kVerifiedArchitectures =
    std::to_array<std::string_view>({"gemma4", "gpt-oss", "jamba", "qwen3", "qwen35", "qwen35moe", "qwen3next"});
constexpr std::string_view kVerifiedEngine = "llama.cpp 0.7.0, ggml 0.27.0 (unknown), debian build for x86_64";

constexpr std::array kAllReuses = {kv::Reuse::saved, kv::Reuse::live, kv::Reuse::drafts};

std::string architecture_of(const engine::Model& model) { return model.metadata("general.architecture").value_or(""); }

// A GPU computes long prompts even if it holds no layer.
std::vector<engine::Device> gpus_at_work(engine::ModelSettings settings) {
    settings.gpu_layers = engine::kAllLayers;
    return engine::gpus_for(settings);
}

bool is_verified(const Settings& settings, const engine::Model& model) {
    return engine::describe_build() == kVerifiedEngine && gpus_at_work(settings.model).empty() &&
           std::ranges::count(kVerifiedArchitectures, architecture_of(model)) > 0;
}

// All that chooses the engine's code for moving state. A driver's version cannot be read through ggml.
std::string describe_set_up(const Settings& settings, const engine::Model& model, engine::Context& context) {
    std::string text = fmt::format("reprise {}\n{}\nmodel: {}\n", REPRISE_VERSION, engine::describe_build(),
                                   model.facts().description);
    for (const engine::Module& module : engine::backend_modules()) {
        if (!module.failure.empty()) continue;
        text += fmt::format("module: {}, {} bytes\n", module.file.filename().string(),
                            os::status_of(module.file).value_or(os::FileStatus()).bytes);
    }
    for (const engine::Device& gpu : gpus_at_work(settings.model))
        text += fmt::format("device: {}, {}\n", gpu.name, gpu.description);
    const engine::ContextSettings& used = settings.context;
    return text + fmt::format("cache: {} {}, flash attention {}, offloaded {}, sequences {}, head {}, drafts {} {}\n",
                              used.key_type, used.value_type, context.has_flash_attention(),
                              used.offloads_state && settings.model.gpu_layers != 0, context.sequences() > 1,
                              context.head() != nullptr, context.verify_size(), context.undo(0).free);
}

Faults faults_in(const std::vector<kv::Comparison>& results) {
    Faults faults;
    for (const kv::Comparison& result : results) {
        if (!result.passed()) faults.insert(result.reuse);
    }
    return faults;
}

std::string record_of(const std::string& set_up, const Faults& faults) {
    std::string text = set_up;
    for (const kv::Reuse reuse : kAllReuses)
        text += fmt::format("{}: {}\n", title_of(reuse), faults.contains(reuse) ? "failed" : "no fault");
    return text;
}

}  // namespace

SelfCheck::SelfCheck(const Settings& settings, const engine::Model& model, engine::Context& context)
    : settings_(settings), model_(model), context_(context), set_up_(describe_set_up(settings, model, context)) {
    const store::Layout layout(settings.cache.folder);
    if (!layout.root().empty() && settings.cache.disk != std::size_t{0}) file_ = layout.check_file(set_up_);
}

std::vector<kv::Comparison> SelfCheck::run(int length) {
    const std::vector<kv::Comparison> results = kv::compare_with_cold_runs(context_, sample_text(model_), length);
    remember(results);
    return results;
}

Faults SelfCheck::faults_at_load() {
    const std::optional<bool> asked = settings_.checks_itself;
    if (asked == false) return {};
    std::optional<Faults> faults = asked ? std::nullopt : remembered();
    if (!faults && !asked && is_verified(settings_, model_)) return {};
    if (!faults) {
        spdlog::info("self-check: comparing reused state with cold runs of {} on this machine",
                     architecture_of(model_));
        const Stopwatch watch;
        try {
            faults = faults_in(run(kLengthAtLoad));
        } catch (const std::exception& error) {
            spdlog::warn("self-check: it cannot run, since a cold run fails: {}", error.what());
            return {};
        }
        if (faults->empty()) spdlog::info("self-check: passed in {:.1f} s", watch.seconds());
    }
    for (const kv::Reuse fault : *faults) {
        spdlog::warn("self-check: {} fails on this machine, so {}. `reprise doctor` with the same flags checks again",
                     title_of(fault), consequence_of(fault));
    }
    return *faults;
}

// A file that is damaged counts as none.
std::optional<Faults> SelfCheck::remembered() const {
    if (file_.empty()) return std::nullopt;
    const std::string text = read_text_file(file_);
    Faults faults;
    for (const kv::Reuse reuse : kAllReuses) {
        if (contains(text, fmt::format("{}: failed\n", title_of(reuse)))) faults.insert(reuse);
    }
    return text == record_of(set_up_, faults) ? std::optional(faults) : std::nullopt;
}

void SelfCheck::remember(const std::vector<kv::Comparison>& results) const {
    if (file_.empty()) return;
    // An error, such as a lack of memory, may not come again. The next load then has to find out.
    const bool had_error = std::ranges::any_of(results, [](const kv::Comparison& each) { return !each.error.empty(); });
    if (had_error) {
        store::remove_file(file_);
        return;
    }
    const std::string text = record_of(set_up_, faults_in(results));
    try {
        os::make_private_folders(file_.parent_path());
        os::write_private_file(file_, std::array{std::as_bytes(std::span(text))});
    } catch (const std::system_error& error) {
        spdlog::warn("self-check: the result cannot be kept, so the next load repeats it: {}", error.what());
    }
}

Tokens sample_text(const engine::Model& model) {
    return model.vocabulary().tokenize(
        "The ferry left at seven, an hour before the storm. Mara counted 214 crates on deck, wrote the number in her "
        "notebook, and went below to find the engineer. He was asleep beside the pump, which had been leaking since "
        "Tuesday. \"If we turn back now,\" she said, \"the fruit will rot in the harbour.\" Nobody answered. Far to "
        "the west, a lighthouse blinked twice and went dark, and the first drops began to drum on the roof of the "
        "cabin.",
        {.add = true, .parse = false});
}

std::string_view title_of(kv::Reuse reuse) {
    switch (reuse) {
        case kv::Reuse::saved: return "restoring a saved state";
        case kv::Reuse::live: return "rewinding or sharing a live state";
        default: return "undoing a draft";
    }
}

std::string_view consequence_of(kv::Reuse fault) {
    switch (fault) {
        case kv::Reuse::saved:
            return "no state is saved, and only a conversation that is still in the context is reused";
        case kv::Reuse::live: return "every prompt is computed from its start";
        default: return "nothing is drafted";
    }
}

}  // namespace reprise::serving
