// Images, embeddings, infill, slots and metrics.
#include "config/options.h"
#include "config/values.h"

namespace reprise::config {

std::vector<Option> task_options() { return {}; }

}  // namespace reprise::config
