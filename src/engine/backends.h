// Loads the modules that are chosen at run time: ggml's back ends, and reprise's own CPU kernels.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace reprise::engine {

struct Module {
    std::filesystem::path file;
    std::string failure;  // Why it is not used. Empty if it is.

    // Whether the file is at fault, as opposed to a machine that lacks the hardware or the driver for it.
    bool is_faulty() const;
};

// Loads ggml's back ends, and logs why any of them failed.
void load_backends();
// What that call found.
const std::vector<Module>& backend_modules();
bool has_cpu_backend();

// Loads reprise's own CPU kernels. False if they are not built, or do not suit this processor or engine.
bool load_kernel_plugin();

}  // namespace reprise::engine
