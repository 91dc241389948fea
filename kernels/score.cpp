// The one file that is compiled for any x86-64: ggml asks here before it runs the rest.
#include <ggml.h>

#include <cstring>

// The interface's version does not cover the layout of graphs or the numbers of operations, so ggml's must match too.
extern "C" [[gnu::visibility("default")]] int ggml_backend_score() {
    const bool has_instructions =
        __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("f16c");
    const bool is_same_ggml =
        std::strcmp(ggml_version(), REPRISE_GGML_VERSION) == 0 && std::strcmp(ggml_commit(), REPRISE_GGML_COMMIT) == 0;
    return has_instructions && is_same_ggml ? 1 : 0;
}
