// Child processes, and the locks by which processes wait for each other. Functions throw std::system_error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os.h"

namespace reprise::os {

enum class System : std::uint8_t { gnu_linux, macos, windows };
System this_system();

struct Command {
    std::filesystem::path program;
    std::vector<std::string> arguments;
    // The child's environment differs from this process's in these. An empty value removes a variable.
    std::map<std::string, std::string> variables;
};

// Searches PATH. On Windows it also finds batch files, as which npm installs programs.
std::optional<std::filesystem::path> find_program(const std::string& name);

// The command that started this process, without the last `count` arguments.
Command own_command(std::size_t count);

// Runs the command on this process's terminal and returns its exit status, or 128 plus the signal that ended it.
// Meanwhile Ctrl-C is left to the child, and a request to end this process is passed on to it.
int run_in_foreground(const Command& command);

// Starts a process that the terminal's signals do not reach, and that may outlive this one. Its output replaces the
// file `log`. The result tells whether it has ended.
std::function<bool()> start_in_background(const Command& command, const std::filesystem::path& log);

// Ends the wait in wait_for_stop_signal(), and never counts as a second signal. It may block until catch_stop_signals()
// has been called, and for ever if the process is already stopping.
void send_stop_signal_to_self();

// As try_to_lock(), but it waits. Any number of processes may hold a shared lock at once.
enum class Sharing : std::uint8_t { shared, exclusive };
FileLock wait_for_lock(const std::filesystem::path& path, Sharing sharing);

}  // namespace reprise::os
