#include "cli/launch/lease.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <iostream>
#include <span>
#include <thread>

#include "base/errors.h"
#include "base/numbers.h"
#include "base/process.h"
#include "base/stopwatch.h"
#include "base/url.h"
#include "store/layout.h"

namespace reprise::cli::launch {
namespace {

using Path = std::filesystem::path;

constexpr std::chrono::milliseconds kPause{25};
constexpr double kSecondsToLetGo = 1;  // A launch that is ending takes the lock of a server for a moment.
constexpr std::size_t kLinesOfFailure = 12;
// Flags may hold keys, and any user can read a command line.
constexpr const char* kFlagsVariable = "REPRISE_LAUNCH_FLAGS";

constexpr const char* kLeases = ".leases";
constexpr const char* kStarting = ".starting";  // A launch locks this one from its first look until a server answers.
constexpr const char* kServing = ".serving";    // The server locks this one.
constexpr const char* kLog = ".log";

Path with_ending(Path stem, const char* ending) { return stem += ending; }

// Only the port counts, since many names and addresses can lead to one server on this machine.
Path stem_for(const Server& server) {
    const std::string authority = split_url(server.url).authority;
    std::string name = authority.substr(authority.rfind(':') + 1);
    std::ranges::replace_if(name, std::not_fn(is_letter_or_digit), '-');
    return launch_folder() / ("server-" + name);
}

// Each word follows its length. JSON would not do, since a path need not be UTF-8.
std::string packed(const Words& words) {
    std::string text;
    for (const std::string& word : words) text += fmt::format("{}:{}", word.size(), word);
    return text;
}

Words unpacked(std::string_view text) {
    Words words;
    while (const auto size = leading_number<std::size_t>(text)) {
        take(text, text.find(':') + 1);
        words.emplace_back(take(text, *size));
    }
    return words;
}

std::string end_of(const Path& log) {
    const Words lines = split(read_text_file(log), '\n');
    return fmt::to_string(fmt::join(std::span(lines).last(std::min(lines.size(), kLinesOfFailure)), "\n"));
}

void show_warnings(const Path& log) {
    for (const std::string& line : split(read_text_file(log), '\n')) {
        if (contains(line, "warning: ") || contains(line, "error: ")) std::cerr << line << '\n';
    }
}

}  // namespace

Path launch_folder() {
    const store::Layout layout({});
    if (layout.root().empty()) throw InvalidInput("there is no folder for the log and the set-up: set HOME");
    Path folder = layout.root() / "launch";
    os::make_private_folders(folder);
    return folder;
}

Lease::Lease(Server server, std::size_t own_arguments)
    : server_(std::move(server)),
      own_arguments_(own_arguments),
      stem_(stem_for(server_)),
      lock_(os::wait_for_lock(with_ending(stem_, kLeases), os::Sharing::shared)) {}

Lease::~Lease() {
    try {
        if (has_ended_ && has_ended_()) spdlog::warn("the server has ended early: see {}{}", stem_.string(), kLog);
        lock_.reset();
        await_stop();
    } catch (const std::exception& error) {
        spdlog::warn("cannot wait for the server to stop: {}", error.what());
    }
}

bool Lease::await_server(const std::function<Words()>& prepare) {
    os::FileLock starting = os::wait_for_lock(with_ending(stem_, kStarting), os::Sharing::exclusive);
    for (Health health = health_of(server_); health != Health::ready; health = health_of(server_)) {
        if (has_ended_ && has_ended_()) {
            has_ended_ = nullptr;
            throw std::runtime_error(fmt::format("the server did not start. {}{} ends with:\n{}", stem_.string(), kLog,
                                                 end_of(with_ending(stem_, kLog))));
        }
        if (health == Health::absent && !has_ended_) start(prepare());
        if (health == Health::loading && std::exchange(starting, nullptr) && !has_ended_)
            spdlog::info("waiting for the server at {} to load its model", server_.url);
        std::this_thread::sleep_for(kPause);
    }
    if (has_ended_) show_warnings(with_ending(stem_, kLog));
    return has_ended_ != nullptr;
}

void Lease::start(const Words& flags) {
    // A new server would wait for the one that has this lock, and that one for this launch's lease.
    for (const Stopwatch waited; !os::try_to_lock(with_ending(stem_, kServing)); std::this_thread::sleep_for(kPause)) {
        if (waited.seconds() < kSecondsToLetGo) continue;
        throw InvalidInput(fmt::format(
            "another launch has a server on this port, but not at {}: give the same --host, or another --port",
            server_.url));
    }
    os::Command command = os::own_command(own_arguments_);
    command.arguments.insert(command.arguments.end(), {"launch", std::string(kServeFlag)});
    command.variables[kFlagsVariable] = packed(flags);
    spdlog::info("starting a server at {}, with its log in {}{}", server_.url, stem_.string(), kLog);
    has_ended_ = os::start_in_background(command, with_ending(stem_, kLog));
}

void Lease::await_stop() {
    while (!os::try_to_lock(with_ending(stem_, kServing))) {
        if (!os::try_to_lock(with_ending(stem_, kLeases))) {
            // This returns at once if other launches hold the lock, and at the server's end if the server does.
            os::wait_for_lock(with_ending(stem_, kLeases), os::Sharing::shared);
            return;
        }
        std::this_thread::sleep_for(kPause);
    }
}

void serve_while_leased(Serve serve) {
    const Config config = read_flags(unpacked(os::environment(kFlagsVariable)), read_command_line);
    const Path stem = stem_for(server_at(config.server, ""));
    const os::FileLock serving = os::wait_for_lock(with_ending(stem, kServing), os::Sharing::exclusive);
    std::thread([leases = with_ending(stem, kLeases)] {
        try {
            const os::FileLock last = os::wait_for_lock(leases, os::Sharing::exclusive);
            os::send_stop_signal_to_self();
            for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
        } catch (const std::exception& error) {
            std::cerr << "this server will not stop by itself: " << error.what() << '\n';
        }
    }).detach();
    serve(config);
}

}  // namespace reprise::cli::launch
