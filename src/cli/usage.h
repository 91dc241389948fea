// What the program tells people of its commands.
#pragma once

#include <string>
#include <vector>

namespace reprise::cli {

// The forms of the command line, with which both helps begin.
std::string usage();
// The text of --help.
std::string short_help();
// For a start without arguments.
std::string how_to_start();

std::vector<std::string> command_names();

// Throws InvalidInput if the first word names no model, and looks like a mistyped command or one of Ollama's.
void refuse_unknown_command(const std::string& word);

}  // namespace reprise::cli
