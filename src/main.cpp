#include <spdlog/spdlog.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <stop_token>
#include <thread>

#include "api/http/http_server.h"
#include "api/native/catalog_routes.h"
#include "base/log_text.h"
#include "base/os.h"
#include "base/progress_bar.h"
#include "base/units.h"
#include "cli/cache_commands.h"
#include "cli/config.h"
#include "cli/doctor.h"
#include "cli/launch/launch.h"
#include "cli/models_command.h"
#include "cli/plan.h"
#include "cli/tune.h"
#include "cli/usage.h"
#include "engine/kernels.h"
#include "engine/rpc.h"
#include "engine/runtime.h"
#include "kv/unwritten.h"
#include "serving/downloads.h"
#include "serving/kernel_choice.h"

namespace reprise {
namespace {

// Replies may go on for this long after a signal. The rest of the time is for writing the caches.
constexpr std::chrono::seconds kDrainTime{5};
// A stalled client, a long engine call or a slow disk must not keep the process alive for ten seconds.
constexpr std::chrono::milliseconds kStopDeadline{9500};

using ModelCommand = std::pair<std::string_view, bool (*)(const cli::Config&, std::ostream&)>;
constexpr std::array kModelCommands = {ModelCommand{"doctor", cli::run_doctor}, ModelCommand{"plan", cli::run_plan},
                                       ModelCommand{"tune", cli::run_tune}};

std::unique_ptr<serving::LoadedModel> load_model(const serving::Settings& settings, explain::RecordStore& records,
                                                 const std::stop_token& stop) {
    const serving::Settings fetched = serving::with_downloads(settings, stop);
    spdlog::info("reading {}", fetched.model.path.string());
    return std::make_unique<serving::LoadedModel>(fetched, records);
}

[[noreturn]] void exit_now() {
    if (const std::optional<std::size_t> bytes = kv::Unwritten::in_process()) {
        spdlog::warn("the stop has run out of time: {} not written to disk, and will be prefilled again",
                     *bytes > 0 ? describe_size(*bytes) + " of KV cache are" : "the newest KV cache is");
    }
    spdlog::default_logger()->flush();
    std::_Exit(0);
}

std::stop_token watch_for_stop_signal() {
    os::catch_stop_signals();
    const std::stop_source signalled;
    std::thread([source = signalled]() mutable {
        os::wait_for_stop_signal();
        end_progress_bars();
        spdlog::info("stopping, which takes under 10 s; a second Ctrl+C ends at once, without saving the cache");
        // Ending a download that is still connecting can take seconds.
        std::thread([&] { source.request_stop(); }).detach();
        std::this_thread::sleep_for(kStopDeadline);
        exit_now();
    }).detach();
    return signalled.get_token();
}

void serve(const cli::Config& config, serving::Catalog& catalog, const std::stop_token& signalled) {
    // First, so that a port in use shows before a long load.
    api::HttpServer server(config.server, catalog);

    engine::start();
    spdlog::info("reprise {} on llama.cpp {}", REPRISE_VERSION, engine::version());
    spdlog::info("devices: {}", engine::describe_devices());
    spdlog::info("CPU features: {}", engine::describe_cpu_features());
    spdlog::info("CPU kernels: {}", serving::choose_kernels(config.uses_kernels, config.model));
    if (const std::string set = engine::kernel_instructions(); !set.empty())
        spdlog::info("kernel instructions: {}", set);
    catalog.start();
    if (!signalled.stop_requested()) {
        for (const std::string& address : server.addresses()) spdlog::info("listening on {}", address);
    }

    catalog.wait_until_closed();
    server.drain(kDrainTime);
    catalog.stop_models();
    server.drain(kStopDeadline);
}

void run(const cli::Config& config) {
    cli::start_logging(config.log);
    allow_text_in_log(config.logs_text);
    engine::add_rpc_servers(config.rpc_servers);
    const serving::Catalog::Rules rules{.routes = config.catalog.has_value(),
                                        .max_loaded = config.max_models,
                                        .loads_on_demand = config.loads_on_demand};
    serving::Catalog catalog(config.catalog.value_or(std::vector{config.model}), rules, load_model, api::portray);
    const std::stop_token signalled = watch_for_stop_signal();
    const std::stop_callback on_signal(signalled, [&] { catalog.close(); });
    serve(config, catalog, signalled);
    if (!catalog.finish()) exit_now();
    spdlog::info("stopped");
}

// As in llama-server, variables may name the models, and otherwise the downloaded ones are served.
bool run_without_arguments(const char* const* argv) {
    try {
        const cli::Config config = cli::read_command_line(1, argv);
        if (config.catalog && config.sources.preset.empty() && config.sources.folder.empty())
            std::cerr << cli::how_to_start() << "\nMeanwhile, the downloaded models are served. Ctrl+C stops that.\n\n";
        run(config);
        return true;
    } catch (const cli::NoModel&) {
        std::cerr << cli::how_to_start();
        return false;
    }
}

}  // namespace
}  // namespace reprise

int main(int argc, char** argv) {  // NOLINT(misc-const-correctness): the standard fixes the signature
    reprise::os::prepare_process();
    try {
        reprise::cli::start_logging({});  // Until the flags are read.
        if (argc < 2) return reprise::run_without_arguments(argv) ? 0 : 1;
        const std::string_view command = argv[1];
        if (command == "cache") return reprise::cli::run_cache(argc - 1, argv + 1, std::cout) ? 0 : 1;
        if (command == "models") {
            reprise::cli::run_models(argc - 1, argv + 1, std::cout);
            return 0;
        }
        if (command == "help") {
            std::cout << reprise::cli::short_help();
            return 0;
        }
        if (command == "launch") return reprise::cli::launch::run(argc - 1, argv + 1, reprise::run);
        for (const auto& [name, run_command] : reprise::kModelCommands) {
            if (command != name) continue;
            const reprise::cli::Config config = reprise::cli::read_model_command(argc - 1, argv + 1);
            reprise::cli::start_logging(config.log);
            return run_command(config, std::cout) ? 0 : 1;
        }
        reprise::cli::refuse_unknown_command(argv[1]);
        reprise::run(reprise::cli::read_command_line(argc, argv));
        return 0;
    } catch (const std::exception& error) {
        spdlog::error("{}", reprise::with_visible_controls(error.what()));
        return 1;
    }
}
