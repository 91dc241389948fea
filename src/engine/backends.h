// Finds the code that is loaded at run time. None comes from the current folder, which may hold anyone's files.
#pragma once

namespace reprise::engine {

// Loads ggml's back ends, and logs why any of them failed.
void load_backends();

// Loads reprise's own CPU kernels. False if they are not built, or do not suit this processor or engine.
bool load_kernel_plugin();

}  // namespace reprise::engine
