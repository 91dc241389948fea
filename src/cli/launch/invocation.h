// The command line of `reprise launch`.
#pragma once

#include <string>
#include <vector>

#include "cli/config.h"
#include "cli/launch/agents.h"

namespace reprise::cli::launch {

using Words = std::vector<std::string>;

struct Invocation {
    const Agent* agent = nullptr;  // Null if the help is wanted.
    bool only_prints = false;
    std::string url;    // Of a server that is not to be started.
    std::string model;  // A file, a repository, or the name of one of a server's models.
    Words flags;        // The server's, with the model.
    Words flags_without_model;
    Words start_flags;  // The names of those that matter only to a server that is yet to start.
    Words agent_arguments;
};

// Takes the words after `reprise launch`. Throws InvalidInput.
Invocation read_invocation(const Words& words);

// Reads a server's flags with `read`, which is read_command_line or read_model_command.
Config read_flags(const Words& flags, Config (*read)(int, const char* const*));

std::string help();

}  // namespace reprise::cli::launch
