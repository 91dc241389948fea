#pragma once

#include "cli/cache_commands.h"

namespace reprise::cli {

struct CacheInvocation {
    CacheCommand action;
    serving::CacheSettings settings;
};

// Reads what follows `reprise`, so argv[0] is "cache". Throws InvalidInput. Exits after --help.
CacheInvocation read_cache_command(int argc, const char* const* argv);

}  // namespace reprise::cli
