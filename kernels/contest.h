// Times one kind of operation on the kernels and on ggml, on this thread, in some tens of milliseconds.
#pragma once

#include <ggml-backend.h>

#include <array>
#include <compare>

namespace reprise::kernels {

// A matmul, dense or of experts, by its weights' type; attention by its keys' type; or the delta net.
struct Subject {
    ggml_op operation;
    ggml_type type;

    auto operator<=>(const Subject&) const = default;
};

// ggml's time as a percentage of the kernels', for one token and for many.
struct Result {
    std::array<int, 2> plain;
    std::array<int, 2> repacked;  // The same as `plain`, unless ggml has another layout for such weights.
};

// `own` must not ask for a contest itself. Throws std::bad_alloc.
Result hold_contest(Subject subject, ggml_backend_t own, ggml_backend_t stock);

}  // namespace reprise::kernels
