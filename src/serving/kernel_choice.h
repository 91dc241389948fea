// Whose kernels compute on the CPU, and the memory of their contests with ggml's. See docs/kernels.md.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "serving/settings.h"

namespace reprise::serving {

// Loads reprise's kernels unless `wants_own` is false, and says whose compute. Unless it is true, an operation stays
// with ggml where a contest finds that faster. With `measures_anew`, each operation that is met gets a contest.
const char* choose_kernels(std::optional<bool> wants_own, const Settings& settings, bool measures_anew = false);

// Describes each contest that this process has held.
std::vector<std::string> kernel_contests();

}  // namespace reprise::serving
