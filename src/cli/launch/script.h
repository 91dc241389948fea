#pragma once

#include <string>
#include <string_view>

#include "cli/launch/agents.h"

namespace reprise::cli::launch {

// The key for a server that checks none.
inline constexpr const char* kAnyKey = "any";

// The set-up as commands for sh, or on Windows for PowerShell. They take a real key from LLAMA_API_KEY.
std::string as_script(std::string_view program, const SetUp& set_up, bool needs_key);

}  // namespace reprise::cli::launch
