#pragma once

#include <ggml-backend.h>

#include <cstdint>

namespace reprise::testing {

// How many graph nodes of this operation the kernels have taken from ggml so far. The plug-in must be loaded.
inline std::uint64_t nodes_taken(ggml_op operation) {
    void* function = ggml_backend_reg_get_proc_address(ggml_backend_reg_by_name("reprise"), "reprise_nodes_taken");
    return reinterpret_cast<std::uint64_t (*)(ggml_op)>(function)(operation);
}

}  // namespace reprise::testing
