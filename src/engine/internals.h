// ggml's private interface for back ends. A build has it only if it had ggml's source.
#pragma once

#include <ggml-backend.h>

#include <string_view>

#ifdef REPRISE_GGML_INTERNALS
#include <ggml-backend-impl.h>
#endif

namespace reprise::engine {

// Whether that interface is known for the ggml that is running.
inline bool knows_ggml_internals() {
#ifdef REPRISE_GGML_INTERNALS
    return std::string_view(ggml_version()) == REPRISE_GGML_INTERNALS;
#else
    return false;
#endif
}

}  // namespace reprise::engine
