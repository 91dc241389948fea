// A server that `reprise launch` starts belongs to no single launch, and runs as long as any of them uses it.
//
// Each launch holds a shared lock on a file that is named after the port. The server waits for an exclusive lock on
// that file, and then stops, with the lock held until its end. So a launch that is killed leaves no server behind, and
// one that comes during the stop waits for it and starts another.
#pragma once

#include <filesystem>
#include <functional>

#include "base/os.h"
#include "cli/launch/launch.h"
#include "cli/launch/server.h"

namespace reprise::cli::launch {

// With this as its only argument, `reprise launch` is such a server.
inline constexpr std::string_view kServeFlag = "--serve";

// Makes the folder for logs, locks and set-ups, which only this user can read.
std::filesystem::path launch_folder();

class Lease {
public:
    // `own_arguments` is the number of this process's arguments, from "launch" on.
    Lease(Server server, std::size_t own_arguments);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    // If this was the last lease on a server that a launch has started, waits until that has saved its cache.
    ~Lease();

    // Waits until a server is ready. If there is none, it starts one with the flags that `prepare` returns, which may
    // throw instead. Returns whether it has started one.
    bool await_server(const std::function<Words()>& prepare);

private:
    void start(const Words& flags);
    void await_stop();

    Server server_;
    std::size_t own_arguments_;
    std::filesystem::path stem_;  // Of the names of the port's files.
    os::FileLock lock_;
    std::function<bool()> has_ended_;  // Empty unless this launch has started the server.
};

// Serves with the flags that a Lease has put in the environment, until no lease is left.
void serve_while_leased(Serve serve);

}  // namespace reprise::cli::launch
