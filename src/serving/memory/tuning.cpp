#include "serving/memory/tuning.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <array>

#include "base/errors.h"
#include "base/numbers.h"
#include "base/os.h"
#include "base/text.h"
#include "engine/devices.h"
#include "engine/identity.h"
#include "store/layout.h"

namespace reprise::serving {
namespace {

constexpr int kLargestTunedBatch = 65536;

// A tuning holds for one file on one set of GPUs, wherever that file lies.
std::string subject_of(const Settings& settings) {
    std::string text;
    for (const std::filesystem::path& file : engine::Weights::of(settings.model.path).files) {
        text += fmt::format("# model: {:?}, {} bytes\n", file.filename().string(),
                            os::status_of(file).value_or(os::FileStatus()).bytes);
    }
    for (const engine::Device& gpu : engine::gpus_for(settings.model))
        text += fmt::format("# device: {:?}, {:?}, {} MiB\n", gpu.name, gpu.description, gpu.total >> 20U);
    return text;
}

// Returns an empty path if there is no cache folder.
std::filesystem::path tuning_file(const Settings& settings) {
    const store::Layout layout(settings.cache.folder);
    return layout.root().empty() ? std::filesystem::path() : layout.tuning_file(subject_of(settings));
}

// Returns nothing for a text that is no tuning.
std::optional<Tuning> parse_tuning(std::string_view text) {
    std::map<std::string, int> values;
    for (const std::string& line : split(text, '\n')) {
        if (trim(line).empty() || trim(line).starts_with('#')) continue;
        const std::vector<std::string> sides = split(line, '=');
        const std::optional<int> value = sides.size() == 2 ? as_number<int>(trim(sides[1])) : std::nullopt;
        if (!value || *value < 0 || *value > kLargestTunedBatch) return std::nullopt;
        values[std::string(trim(sides[0]))] = *value;
    }
    if (values.empty()) return std::nullopt;
    return Tuning{.micro_batch = values["micro-batch"],
                  .offload_batch = values["offload-batch"],
                  .caches_experts = values["caches-experts"] > 0,
                  .moves_dense = values["moves-dense"] > 0,
                  .pins_weights = values["pins-weights"] > 0};
}

}  // namespace

bool leaves_placement_open(const Settings& settings) {
    return leaves_layers_open(settings.model) && !settings.fit.is_expert_cache_given;
}

bool leaves_loading_open(const Settings& settings) {
    const engine::LoadSettings& load = settings.model.load;
    return !load.maps && !load.locks && !load.direct && load.uses_host_buffers;
}

bool leaves_offloading_open(const Settings& settings) {
    return settings.context.offload_batch == 0 && settings.context.offloads_operations &&
           os::environment("GGML_OP_OFFLOAD_MIN_BATCH").empty();
}

Settings with_tuning(Settings settings, const Tuning& tuning) {
    engine::ContextSettings& context = settings.context;
    if (tuning.micro_batch > 0 && !settings.fit.is_micro_batch_given) {
        // Some models need all of an image, or of a text to embed, in one micro-batch.
        const bool limits_input = !settings.projector.path.empty() || settings.tasks.embeds;
        context.micro_batch =
            std::max(tuning.micro_batch, limits_input ? context.micro_batch : 2 * (context.sequences + 1));
        if (!settings.fit.is_batch_given) context.batch = std::max(context.batch, context.micro_batch);
    }
    if (leaves_offloading_open(settings)) context.offload_batch = tuning.offload_batch;
    if (tuning.pins_weights && leaves_loading_open(settings)) settings.model.load.maps = false;
    if (leaves_placement_open(settings)) {
        // The context for embeddings needs memory that such a cache would leave none of.
        settings.fit.caches_experts = tuning.caches_experts && !settings.tasks.embeds;
        settings.fit.moves_dense = tuning.moves_dense;
    }
    return settings;
}

Settings with_remembered_tuning(Settings settings) {
    if (!settings.fit.enabled || engine::gpus_for(settings.model).empty()) return settings;
    const std::filesystem::path file = tuning_file(settings);
    if (!os::status_of(file)) return settings;
    const std::optional<Tuning> tuning = parse_tuning(read_text_file(file));
    if (!tuning) {
        spdlog::warn("the tuning in {} is damaged, and is not used; `reprise tune` makes a new one", file.string());
        return settings;
    }
    spdlog::info("tuned, where no flag says otherwise: {}", describe(*tuning));
    return with_tuning(std::move(settings), *tuning);
}

std::filesystem::path remember_tuning(const Settings& settings, const Tuning& tuning) {
    const std::filesystem::path file = tuning_file(settings);
    if (file.empty()) throw InvalidInput("there is no cache folder to keep the result in: give --cache-dir");
    const std::string text =
        subject_of(settings) +
        fmt::format(
            "micro-batch = {}\noffload-batch = {}\ncaches-experts = {:d}\nmoves-dense = {:d}\npins-weights = {:d}\n",
            tuning.micro_batch, tuning.offload_batch, tuning.caches_experts, tuning.moves_dense, tuning.pins_weights);
    os::make_private_folders(file.parent_path());
    os::write_private_file(file, std::array{std::as_bytes(std::span(text))});
    return file;
}

std::string describe(const Tuning& tuning) {
    std::vector<std::string> parts;
    if (tuning.caches_experts) parts.emplace_back("a cache of experts");
    if (tuning.moves_dense) parts.emplace_back("feed-forward weights first to the CPU");
    if (tuning.micro_batch > 0) parts.push_back(fmt::format("-ub {}", tuning.micro_batch));
    if (tuning.pins_weights) parts.emplace_back("--no-mmap");
    if (tuning.offload_batch > 0) parts.push_back(fmt::format("--op-offload-min-batch {}", tuning.offload_batch));
    return parts.empty() ? "the defaults" : fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace reprise::serving
