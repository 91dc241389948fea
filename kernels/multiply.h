// One thread's part of a matmul: some rows of quantized weights, times some tokens' activations.
#pragma once

#include <ggml.h>

#include <span>

#include "activations.h"

namespace reprise::kernels {

struct Token {
    const Activations* inputs;
    float* results;  // One for each row of the whole matrix.
};

struct Rows {
    const std::byte* matrix;
    Index row_bytes;
    Index width;
    Index first;
    Index end;
};

using Multiply = void (*)(const Rows& rows, std::span<const Token> tokens);

// Null for a type that has no kernel.
Multiply multiply_for(ggml_type type);

}  // namespace reprise::kernels
