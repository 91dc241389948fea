// Splits a command's words, in llama-server's syntax, into uses of options and operands.
#pragma once

#include "cli/uses.h"

namespace reprise::cli {

struct Arguments {
    Uses flags;                         // In the order of the command line. They point into the table.
    std::vector<std::string> operands;  // The words that belong to no flag.
};

// Skips argv[0]. Throws InvalidInput, which suggests a flag for an unknown one, or else refers to `help_command`.
Arguments read_arguments(std::span<const Option> table, int argc, const char* const* argv,
                         std::string_view help_command);

// The flag of the table that a mistyped flag or key was probably meant to be. Empty if there is none.
std::string closest_flag(std::span<const Option> table, std::string_view word);

// --json, for a command that prints a list. It changes no setting, so look for it with last_use().
Option json_switch();

}  // namespace reprise::cli
