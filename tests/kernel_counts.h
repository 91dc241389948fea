#pragma once

#include <ggml-backend.h>

#include <cstdint>

namespace reprise::testing {

// The plug-in must be loaded.
template <class Function>
Function* plugin_function(const char* name) {
    return reinterpret_cast<Function*>(ggml_backend_reg_get_proc_address(ggml_backend_reg_by_name("reprise"), name));
}

// How many graph nodes of this operation the kernels have taken from ggml so far.
inline std::uint64_t nodes_taken(ggml_op operation) {
    return plugin_function<std::uint64_t(ggml_op)>("reprise_nodes_taken")(operation);
}

}  // namespace reprise::testing
