// From how many tokens on a GPU computes with weights that lie in RAM, which it then has to upload for each call.
//
// ggml reads that number from GGML_OP_OFFLOAD_MIN_BATCH once for the whole process, before any model is known. So
// reprise stands between ggml's scheduler and the devices, and can raise it for one context.
#pragma once

#include <cstdint>

struct ggml_tensor;

namespace reprise::engine {

inline constexpr int kUsualOffloadBatch = 32;

// The number of tokens that an operation is for.
std::int64_t tokens_of(const ggml_tensor* operation);

// Whether this build can raise the number, and some GPU asks for such operations at all.
bool can_limit_offloading();
// Takes that place. Call it after the back ends are loaded, and before any context exists.
void watch_offloading();
// Holds for the graphs that this thread plans from now on. Zero leaves the choice to the devices.
void limit_offloading(int fewest_tokens);

}  // namespace reprise::engine
