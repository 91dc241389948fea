#pragma once

#include "serving/settings.h"

namespace reprise::serving {

// Chooses the context and the layers that the settings leave open, so that each device keeps its margin.
// It reads no weights. `reserved` bytes stay free on the first device, for what is loaded besides.
Settings fitted(Settings settings, std::size_t reserved = 0);

}  // namespace reprise::serving
