#pragma once

#include <ggml.h>

#include "sizes.h"

namespace reprise::kernels {

template <class Element = float>
Element* row_of(const ggml_tensor& tensor, Index row, Index matrix = 0, Index stack = 0) {
    const std::size_t offset = (row * tensor.nb[1]) + (matrix * tensor.nb[2]) + (stack * tensor.nb[3]);
    return reinterpret_cast<Element*>(static_cast<std::byte*>(tensor.data) + offset);
}

// Counts rows through all dimensions.
inline float* nth_row(const ggml_tensor& tensor, Index row) {
    const Index matrix = row / tensor.ne[1];
    return row_of(tensor, row % tensor.ne[1], matrix % tensor.ne[2], matrix / tensor.ne[2]);
}

// The tensor whose memory it is.
inline const ggml_tensor* owner_of(const ggml_tensor* tensor) {
    return tensor->view_src != nullptr ? tensor->view_src : tensor;
}

inline bool has_rows_of(const ggml_tensor& tensor, ggml_type type) {
    return tensor.type == type && tensor.nb[0] == ggml_type_size(type);
}

inline bool has_flag(const ggml_tensor& tensor, ggml_tensor_flag flag) {
    return (static_cast<unsigned>(tensor.flags) & static_cast<unsigned>(flag)) != 0;
}

inline bool overlap(const ggml_tensor& a, const ggml_tensor& b) {
    const auto start = [](const ggml_tensor& tensor) { return reinterpret_cast<std::uintptr_t>(tensor.data); };
    return start(a) < start(b) + ggml_nbytes(&b) && start(b) < start(a) + ggml_nbytes(&a);
}

}  // namespace reprise::kernels
