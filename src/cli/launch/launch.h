// `reprise launch`: runs a coding agent on a running server, or on one that it starts.
#pragma once

#include "cli/config.h"

namespace reprise::cli::launch {

// Serves until a stop signal.
using Serve = void (*)(const Config&);

// Takes what follows `reprise`, so argv[0] is "launch". Returns the exit status. Throws an error that names the cause.
int run(int argc, const char* const* argv, Serve serve);

}  // namespace reprise::cli::launch
