#include "cli/launch/launch.h"

#include <fmt/ranges.h>
#include <spdlog/details/os.h>
#include <spdlog/spdlog.h>

#include <array>
#include <iostream>

#include "base/errors.h"
#include "base/process.h"
#include "cli/launch/lease.h"
#include "cli/launch/script.h"
#include "serving/downloads.h"

namespace reprise::cli::launch {
namespace {

constexpr int kNotInstalled = 127;  // A shell has the same status for a command that it cannot find.

Config read_without_model(const Invocation& invocation) {
    try {
        return read_flags(invocation.flags_without_model, read_model_command);
    } catch (const InvalidInput& error) {
        throw InvalidInput(fmt::format("{}\nArguments for {} go after --", error.what(), invocation.agent->title));
    }
}

// Checks the flags for a new server and downloads its model, while the user can still see errors and progress.
Words prepare_start(const Invocation& invocation, const Config& given, const Server& server) {
    if (!invocation.url.empty()) throw InvalidInput(fmt::format("no server answers at {}", server.url));
    const bool has_catalog = !given.sources.preset.empty() || !given.sources.folder.empty();
    std::error_code ignored;
    const bool is_file = std::filesystem::is_regular_file(invocation.model, ignored);
    const Words& flags = has_catalog && !is_file ? invocation.flags_without_model : invocation.flags;
    try {
        const Config config = read_flags(flags, read_command_line);
        if (!config.catalog) serving::with_downloads(config.model, {});
    } catch (const InvalidInput& error) {
        throw InvalidInput(
            fmt::format("no server is running at {}, and none can be started: {}", server.url, error.what()));
    }
    return flags;
}

// Returns whether it is large enough.
bool check_context(const Agent& agent, const Model& model) {
    if (model.context >= agent.least_context) return true;
    spdlog::warn(
        "a context of {} tokens is too small for {}, which needs {} before any work: start the server with a larger -c",
        model.context, agent.title, agent.least_context);
    return false;
}

// An agent clears the screen, so a warning would go unseen.
void wait_for_enter() {
    if (!spdlog::details::os::in_terminal(stdin) || !spdlog::details::os::in_terminal(stderr)) return;
    std::cerr << "Press Enter to go on all the same, or Ctrl-C to stop. ";
    std::string ignored;
    std::getline(std::cin, ignored);
}

SetUp write_set_up(const Invocation& invocation, const Server& server, const Model& model) {
    SetUp set_up = set_up_for(
        *invocation.agent,
        {.url = server.url, .model = model, .folder = launch_folder(), .arguments = invocation.agent_arguments});
    for (const auto& [path, text] : set_up.files) {
        const std::array<std::span<const std::byte>, 1> parts = {std::as_bytes(std::span(text))};
        if (read_text_file(path) != text) os::write_private_file(path, parts);
    }
    return set_up;
}

void print_set_up(const Invocation& invocation, const Server& server) {
    const bool is_running = health_of(server) == Health::ready;
    const Model model = is_running ? choose_model(server, invocation) : foresee_model(invocation);
    if (!is_running)
        spdlog::warn("no server is ready at {}: this set-up fits one with -c {}", server.url, model.context);
    check_context(*invocation.agent, model);
    std::cout << as_script(invocation.agent->name, write_set_up(invocation, server, model), !server.key.empty());
}

int run_agent(const Invocation& invocation, const Config& given, const Server& server, std::size_t own_arguments) {
    const Agent& agent = *invocation.agent;
    const std::optional<std::filesystem::path> program = os::find_program(std::string(agent.name));
    if (!program) {
        spdlog::error("{} is not installed: there is no `{}` on the PATH. To install it: {}", agent.title, agent.name,
                      agent.install_command);
        return kNotInstalled;
    }
    Lease lease(server, own_arguments);
    const bool has_started = lease.await_server([&] { return prepare_start(invocation, given, server); });
    const Model model = choose_model(server, invocation);
    if (!has_started && !invocation.start_flags.empty())
        spdlog::warn("the server is already running, so these have no effect: {}",
                     fmt::join(invocation.start_flags, " "));
    SetUp set_up = write_set_up(invocation, server, model);
    spdlog::info("{} will use {} at {}, with a context of {} tokens", agent.title, model.name, server.url,
                 model.context);
    if (!check_context(agent, model)) wait_for_enter();
    set_up.variables[set_up.key_variable] = server.key.empty() ? kAnyKey : server.key;
    return os::run_in_foreground({.program = *program, .arguments = set_up.arguments, .variables = set_up.variables});
}

}  // namespace

int run(int argc, const char* const* argv, Serve serve) {
    const Words words(argv + 1, argv + argc);
    if (words.size() == 1 && words.front() == kServeFlag) {
        serve_while_leased(serve);
        return 0;
    }
    start_logging({.shows_time = false});
    const Invocation invocation = read_invocation(words);
    if (invocation.agent == nullptr) {
        std::cout << help();
        return 0;
    }
    const Config given = read_without_model(invocation);
    const Server server = server_at(given.server, invocation.url);
    if (!invocation.only_prints) return run_agent(invocation, given, server, argc);
    print_set_up(invocation, server);
    return 0;
}

}  // namespace reprise::cli::launch
