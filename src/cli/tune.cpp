#include "cli/tune.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/errors.h"
#include "base/progress_bar.h"
#include "base/stopwatch.h"
#include "cli/catalog.h"
#include "cli/report.h"
#include "engine/devices.h"
#include "engine/offloading.h"
#include "engine/rpc.h"
#include "engine/runtime.h"
#include "serving/downloads.h"
#include "serving/kernel_choice.h"
#include "serving/memory/fitting.h"
#include "serving/memory/plan.h"
#include "serving/memory/trial.h"

namespace reprise::cli {
namespace {

using serving::Choices;
using serving::Tuning;

// No trial begins after this time.
constexpr double kTuneSeconds = 480;
// A given flag is pointed out if a turn is faster by this share without it.
constexpr double kNoticeableGain = 0.05;

// The flags of one choice, and the settings as they would be without them.
struct GivenFlags {
    std::string_view names;
    serving::Settings without;
    Choices choices;
};

class Session {
public:
    Session(serving::Settings given, std::ostream& out) : given_(std::move(given)), out_(out) {}

    void run() {
        const serving::MemoryLayout plain = layout_of(given_);
        least_context_ = std::min(plain.context, serving::kAgentContext);
        const std::vector<GivenFlags> flags = given_flags();
        const Choices choices = choices_for(given_, plain);
        most_trials_ = 1 + serving::Tuner::most_trials(choices);
        for (const GivenFlags& each : flags) most_trials_ += serving::Tuner::most_trials(each.choices);

        serving::Tuner tuner = tuner_for(given_, "");
        const std::optional<serving::Speeds> before = tuner.speeds_of({});
        if (!before) throw InvalidInput("the model does not run with these flags, so there is nothing to compare with");
        Tuning best = tuner.improve({}, within_prompt(choices));
        const double turn = tuner.speeds_of(best).value_or(*before).turn();
        try {
            best.offload_batch = offload_batch_for(best);
        } catch (const std::exception& error) {
            print_line(out_, "tried", fmt::format("short prompts on the CPU: left out, since {}", error.what()));
        }
        print_line(out_, "best",
                   fmt::format("{}: a turn takes {:.2f} of the time", describe(best), turn / before->turn()));
        print_line(out_, "kept in", serving::remember_tuning(given_, best).string());
        for (const GivenFlags& each : flags) judge(each, best, turn);
    }

private:
    static serving::MemoryLayout layout_of(const serving::Settings& settings) {
        return serving::fit(settings, std::nullopt, true).layout.value_or(serving::MemoryLayout());
    }

    static bool has_weights_in_ram(const serving::MemoryLayout& layout) {
        return layout.gpu_layers < layout.layers || layout.cpu_expert_layers + layout.cpu_dense_layers > 0;
    }

    // Remote GPUs have no pinned memory and upload no weights, and those that share RAM gain nothing from either.
    static bool has_card(const serving::Settings& settings) {
        return std::ranges::any_of(engine::gpus_for(settings.model),
                                   [](const engine::Device& gpu) { return !gpu.is_remote && !gpu.shares_ram; });
    }

    static Choices choices_for(const serving::Settings& settings) { return choices_for(settings, layout_of(settings)); }

    static Choices choices_for(const serving::Settings& settings, const serving::MemoryLayout& layout) {
        const bool is_open = serving::leaves_placement_open(settings);
        const int batch = settings.fit.is_batch_given ? settings.context.batch : layout.context;
        return {.expert_cache = is_open && layout.cpu_expert_layers > 0 && layout.gpu_layers == layout.layers,
                .dense_first = is_open && layout.cpu_expert_layers == 0 && layout.gpu_layers < layout.layers,
                .pinned_weights = serving::leaves_loading_open(settings) && has_weights_in_ram(layout) &&
                                  has_card(settings) && serving::can_pin_weights(layout),
                .largest_micro_batch = settings.fit.is_micro_batch_given ? 0 : batch};
    }

    // A micro-batch that is longer than the timed prompt could not show its gain.
    Choices within_prompt(Choices choices) const {
        choices.largest_micro_batch = std::min(choices.largest_micro_batch, prompt_);
        return choices;
    }

    std::vector<GivenFlags> given_flags() const {
        std::vector<GivenFlags> all;
        if (!serving::leaves_placement_open(given_)) {
            serving::Settings open = given_;
            open.model.gpu_layers = engine::kFittedLayers;
            open.model.overrides.clear();
            open.model.devices.shares.clear();
            open.model.cpu_expert_layers = open.model.cpu_dense_layers = 0;
            open.model.cpu_experts = open.fit.is_expert_cache_given = false;
            open.context.expert_cache_bytes = 0;
            const Choices choices = choices_for(open);
            all.push_back({"-ngl, -ts, -ot, --cpu-moe and their like",
                           open,
                           {.expert_cache = choices.expert_cache, .dense_first = choices.dense_first}});
        }
        if (given_.fit.is_micro_batch_given || given_.fit.is_batch_given) {
            serving::Settings open = given_;
            open.context.batch = engine::ContextSettings().batch;
            open.context.micro_batch = engine::ContextSettings().micro_batch;
            open.fit.is_batch_given = open.fit.is_micro_batch_given = false;
            all.push_back({"-ub and -b", open, {.largest_micro_batch = choices_for(open).largest_micro_batch}});
        }
        if (!serving::leaves_loading_open(given_)) {
            serving::Settings open = given_;
            open.model.load.maps.reset();
            open.model.load.locks = open.model.load.direct = false;
            open.model.load.uses_host_buffers = true;
            all.push_back(
                {"--load-mode, --mmap and their like", open, {.pinned_weights = choices_for(open).pinned_weights}});
        }
        return all;
    }

    void show_trial(const std::string& name) {
        bar_.show({.label = "tuning", .share = static_cast<double>(trials_++) / most_trials_, .details = name});
    }

    serving::Tuner tuner_for(const serving::Settings& settings, const std::string& note) {
        return serving::Tuner([this, &settings, note](const Tuning& tuning) {
            const std::string name = describe(tuning) + note;
            show_trial(name);
            std::optional<serving::Speeds> speeds;
            std::string outcome;
            try {
                speeds = measure(serving::with_tuning(settings, tuning));
                outcome = fmt::format("prefill {:.1f} and decode {:.1f} tokens a second, {:.2f} s a turn",
                                      speeds->prefill, speeds->decode, speeds->turn());
            } catch (const std::exception& error) {
                outcome = fmt::format("left out, since {}", error.what());
            }
            bar_.hide();
            print_line(out_, "tried", fmt::format("{}: {}", name, outcome));
            return speeds;
        });
    }

    serving::Speeds measure(const serving::Settings& settings) {
        if (watch_.seconds() > kTuneSeconds) throw std::runtime_error("the time is up");
        const serving::Fitted fitted = serving::fit(settings, std::nullopt, true);
        if (fitted.settings.context.size < least_context_) throw std::runtime_error("it would shorten the context");
        if (prompt_ == 0) is_short_as_given_ = fitted.is_short;
        if (fitted.is_short && !is_short_as_given_) throw std::runtime_error("it does not fit");
        return serving::time_load(fitted.settings, prompt_);
    }

    int offload_batch_for(const Tuning& best) {
        const serving::Fitted fitted = serving::fit(serving::with_tuning(given_, best), std::nullopt, true);
        if (!fitted.layout || !has_weights_in_ram(*fitted.layout) || !serving::leaves_offloading_open(given_) ||
            !engine::can_limit_offloading())
            return 0;
        show_trial("short prompts on the CPU");
        const int batch = serving::find_offload_batch(fitted.settings);
        bar_.hide();
        print_line(out_, "tried",
                   fmt::format("short prompts on the CPU: uploading the weights is faster from {} tokens on",
                               std::max(batch, engine::kUsualOffloadBatch)));
        return batch;
    }

    void judge(const GivenFlags& flags, const Tuning& best, double turn) {
        serving::Tuner tuner = tuner_for(flags.without, fmt::format(", without {}", flags.names));
        const std::optional<serving::Speeds> speeds =
            tuner.speeds_of(tuner.improve(best, within_prompt(flags.choices)));
        if (!speeds || speeds->turn() > (1 - kNoticeableGain) * turn) return;
        print_line(out_, "advice",
                   fmt::format("your flags stay as given, but a turn takes {:.2f} of the time without {}; leave those "
                               "out, and tune again",
                               speeds->turn() / turn, flags.names));
    }

    serving::Settings given_;
    std::ostream& out_;
    Stopwatch watch_;
    int least_context_ = 0;
    int prompt_ = 0;  // The first trial chooses its length for all.
    bool is_short_as_given_ = false;
    int trials_ = 0;
    ProgressBar bar_;
    int most_trials_ = 1;
};

}  // namespace

bool run_tune(const Config& config, std::ostream& out) {
    if (!names_a_model(config.model)) throw InvalidInput("no model: name a GGUF file or a repository");
    if (!config.model.fit.enabled) throw InvalidInput("--fit off: a start with it uses no tuning");
    engine::add_rpc_servers(config.rpc_servers);
    serving::choose_kernels(config.uses_kernels, config.model);
    const serving::Settings settings = serving::with_downloads(config.model, {});
    print_line(out, "file", settings.model.path.filename().string());
    if (engine::gpus_for(settings.model).empty()) {
        print_line(out, "best", "there is nothing to tune, since no GPU holds any of the model");
        return true;
    }
    Session(settings, out).run();
    return true;
}

}  // namespace reprise::cli
