#pragma once

#include "models/upkeep.h"

namespace reprise::config {

struct CacheCommand {
    models::Upkeep action;
    models::CacheSettings settings;
};

// Reads what follows `reprise`, so argv[0] is "cache". Throws InvalidInput. Exits after --help.
CacheCommand read_cache_command(int argc, const char* const* argv);

}  // namespace reprise::config
