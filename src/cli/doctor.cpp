#include "cli/doctor.h"

#include <algorithm>
#include <array>

#include "base/os.h"
#include "cli/catalog.h"
#include "cli/report.h"
#include "cli/uses.h"
#include "engine/backends.h"
#include "engine/devices.h"
#include "engine/embedder.h"
#include "engine/kernels.h"
#include "engine/rpc.h"
#include "engine/runtime.h"
#include "serving/downloads.h"
#include "serving/drafter_setup.h"
#include "serving/first_load.h"
#include "serving/kernel_choice.h"
#include "serving/memory/fitting.h"
#include "serving/memory/trial.h"

namespace reprise::cli {
namespace {

constexpr double kSecondsForEachSpeed = 4;
constexpr int kLongestTimedPrompt = 2048;
// The comparisons compute their prefix about eight times. It should outgrow a sliding window, if there is time.
constexpr double kSecondsForOnePrefix = 3;
constexpr int kShortestPrefix = 32;
constexpr int kLongestPrefix = 1200;

std::size_t mebibytes(std::size_t bytes) { return bytes >> 20U; }

bool report_machine(const Config& config, std::ostream& out) {
    print_line(out, "reprise", REPRISE_VERSION);
    print_line(out, "system", os::describe_system());
    engine::start();
    print_line(out, "engine", engine::describe_build());
    for (const engine::Module& module : engine::backend_modules()) {
        const std::string state = module.failure.empty() ? "loaded" : "not used: " + module.failure;
        print_line(out, "back end", fmt::format("{} is {}", module.file.filename().string(), state));
    }
    engine::add_rpc_servers(config.rpc_servers);
    print_line(out, "devices", engine::describe_devices());
    const std::vector<engine::Device> gpus = engine::gpus();
    for (const engine::Device& gpu : gpus)
        print_line(out, "GPU", fmt::format("{} has {} MiB free", gpu.name, mebibytes(gpu.free)));
    if (gpus.empty()) print_line(out, "GPU", "none is found");
    print_line(out, "CPU", fmt::format("{} cores; {}", os::usable_cores(), engine::describe_cpu_features()));
    print_line(out, "kernels", serving::choose_kernels(config.uses_kernels, config.model, true));
    if (const std::string set = engine::kernel_instructions(); !set.empty())
        print_line(out, "kernels", "they use " + set);
    if (const auto spare = os::spare_memory()) print_line(out, "RAM", fmt::format("{} MiB free", mebibytes(*spare)));
    return engine::has_cpu_backend() && std::ranges::none_of(engine::backend_modules(), &engine::Module::is_faulty);
}

std::string verdict_on(const kv::Comparison& result) {
    const std::string figures =
        result.error.empty()
            ? fmt::format("logits are {:.2g} from a cold run's, and may be {:.2g}", result.distance, result.allowed)
            : result.error;
    if (result.passed()) return fmt::format("{} passed: {}", serving::title_of(result.reuse), figures);
    return fmt::format("{} FAILED: {}; so {}", serving::title_of(result.reuse), figures,
                       serving::consequence_of(result.reuse));
}

bool report_model(const serving::Settings& given, std::ostream& out) {
    const serving::Settings settings = serving::ready_to_load(serving::with_downloads(given, {}));
    print_line(out, "file", settings.model.path.filename().string());  // Its folder may tell the user's name.
    const engine::Model model(settings.model);
    print_line(out, "model", fmt::format("{}, {} MiB", model.facts().description, mebibytes(model.facts().bytes)));
    if ((settings.tasks.embeds && engine::Embedder::is_all_that(model)) || engine::Embedder::is_reranker(model)) {
        print_line(out, "check", "none is needed: this model gives only embeddings, and keeps no state");
        return true;
    }
    serving::DrafterSetup drafters(settings.drafts, model, settings.context);
    engine::Context context = drafters.make_context(model);
    print_line(out, "cache", fmt::format("keys {}, values {}", settings.context.key_type, settings.context.value_type));
    for (const auto& [label, text] : drafters.layout(settings, model, context).lines()) print_line(out, label, text);

    int prompt = 0;
    const serving::Speeds speeds = engine::on_passing_thread([&] {
        serving::SpeedTest test(context, model);
        prompt = test.affordable_prompt(kLongestTimedPrompt, kSecondsForEachSpeed);
        return test.speeds(prompt);
    });
    print_line(out, "prefill", fmt::format("{:.1f} tokens a second, for {} tokens", speeds.prefill, prompt));
    print_line(out, "decode", fmt::format("{:.1f} tokens a second after those, without drafts", speeds.decode));
    for (const std::string& contest : serving::kernel_contests()) print_line(out, "kernels", contest);

    const auto length =
        static_cast<int>(std::clamp<double>(kSecondsForOnePrefix * speeds.prefill, kShortestPrefix, kLongestPrefix));
    const std::vector<kv::Comparison> results = serving::SelfCheck(settings, model, context).run(length);
    for (const kv::Comparison& result : results) print_line(out, "check", verdict_on(result));
    return std::ranges::all_of(results, &kv::Comparison::passed);
}

}  // namespace

bool run_doctor(const Config& config, std::ostream& out) {
    bool is_well = false;
    try {
        is_well = report_machine(config, out);
        if (names_a_model(config.model)) {
            is_well = report_model(config.model, out) && is_well;
        } else {
            print_line(out, "model", "none is checked; to check one, run reprise doctor MODEL");
        }
    } catch (const std::exception& error) {
        print_line(out, "error", error.what());
        is_well = false;
    }
    print_line(out, "result", is_well ? "passed" : "FAILED");
    return is_well;
}

}  // namespace reprise::cli
