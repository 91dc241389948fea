// reprise's own CPU kernels, which are a plug-in for ggml.
#pragma once

#include <string>

namespace reprise::engine {

// Enables the kernels for models that are loaded from now on. False if they are not built, or do not suit this
// processor or engine.
bool load_kernels();

// The instruction set that the kernels use. Empty unless they are loaded.
std::string kernel_instructions();

// From now on, the loaded kernels leave an operation to ggml where that is faster. `record` has the lines that `report`
// got before. An operation without a line is timed when it is first met, unless this kind of processor has been
// measured and `times_anyway` is false, or `report` is null.
void let_kernels_compete(const std::string& record, bool times_anyway, void (*report)(const char* line));

}  // namespace reprise::engine
