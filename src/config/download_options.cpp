// Models that come from the network.
#include "config/options.h"
#include "config/values.h"

namespace reprise::config {

std::vector<Option> download_options() { return {}; }

}  // namespace reprise::config
