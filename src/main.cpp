#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <thread>

#include "api/http_server.h"
#include "base/os.h"
#include "config/cache_command.h"
#include "config/config.h"
#include "engine/runtime.h"
#include "models/downloads.h"

namespace reprise {
namespace {

// A stalled client, a long engine call or a slow disk must not keep the process alive.
constexpr std::chrono::seconds kStopDeadline{10};

void run(const config::Config& config) {
    spdlog::set_level(config.verbose ? spdlog::level::debug : spdlog::level::info);
    std::optional<models::ServedModel> model;
    // First, so that a port in use shows before a long load.
    api::HttpServer server(config.server.host, config.server.port, config.server.heartbeat_seconds, config.server.keys);

    engine::start();
    spdlog::info("reprise {} on llama.cpp {}", REPRISE_VERSION, engine::version());
    spdlog::info("devices: {}", engine::describe_devices());
    spdlog::info("CPU features: {}", engine::describe_cpu_features());
    model.emplace(models::with_downloads(config.model, {}));

    os::catch_stop_signals();
    server.serve(*model);
    spdlog::info("listening on http://{}:{}", config.server.host, server.port());
    os::wait_for_stop_signal();
    spdlog::info("stopping");
    std::thread([] {
        std::this_thread::sleep_for(kStopDeadline);
        std::_Exit(0);
    }).detach();
    model->stop();
}

}  // namespace
}  // namespace reprise

int main(int argc, char** argv) {  // NOLINT(misc-const-correctness): the standard fixes the signature
    try {
        spdlog::set_default_logger(spdlog::stderr_color_mt("reprise"));
        spdlog::set_pattern("%H:%M:%S.%e %^%l%$: %v");
        if (argc > 1 && std::string_view(argv[1]) == "cache") {
            const auto [action, settings] = reprise::config::read_cache_command(argc - 1, argv + 1);
            return action.run(settings, std::cout) ? 0 : 1;
        }
        reprise::run(reprise::config::read_command_line(argc, argv));
        return 0;
    } catch (const std::exception& error) {
        spdlog::error("{}", error.what());
        return 1;
    }
}
