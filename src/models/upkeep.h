// `reprise cache`: looking after a cache folder. It loads no model, and servers may be using the folder meanwhile.
#pragma once

#include <array>
#include <ostream>
#include <string_view>

#include "models/settings.h"

namespace reprise::models {

struct Upkeep {
    std::string_view name;
    std::string_view help;
    // Reports to `out`, and returns whether all is well. Throws InvalidInput if there is no folder to look in.
    bool (*run)(const CacheSettings& settings, std::ostream& out);
};

const std::array<Upkeep, 4>& upkeep_actions();

}  // namespace reprise::models
