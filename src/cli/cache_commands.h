// `reprise cache`: inspects and cleans a cache folder. It loads no model, and servers may be using the folder.
#pragma once

#include <array>
#include <ostream>
#include <string_view>

#include "serving/settings.h"

namespace reprise::cli {

struct CacheCommand {
    std::string_view name;
    std::string_view help;
    // Reports to `out`, and returns whether all is well. Throws InvalidInput if there is no folder to look in.
    bool (*run)(const serving::CacheSettings& settings, std::ostream& out);
};

const std::array<CacheCommand, 4>& cache_commands();

}  // namespace reprise::cli
