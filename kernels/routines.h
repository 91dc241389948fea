// The seam between planning, which is the same on every processor, and arithmetic/, which is compiled once for each
// instruction set. A routine does one thread's piece of work on plain memory.
#pragma once

#include <ggml.h>

#include <array>
#include <limits>
#include <span>

#include "sizes.h"

namespace reprise::kernels {

// Weights and activations that share a scale.
inline constexpr Index kBlock = 32;
// The lanes of the widest set. Sizes that are a multiple of this suit every set.
inline constexpr Index kMaxLanes = 16;

struct Token {
    const std::byte* inputs;  // In the form that the Multiplier takes.
    float* results;           // One for each row of the whole matrix.
};

// A piece of a matrix. A routine may compute other rows than these, but the pieces together cover the matrix once.
// `first` is a multiple of twice kMaxLanes, as is `end` unless it is `total`.
struct Rows {
    const std::byte* matrix;
    Index row_bytes;
    Index width;
    Index total;  // At least kMaxLanes.
    Index first;
    Index end;
};

// The matmul of one weight type. Types with the same `quantize` can share their activations.
struct Multiplier {
    Index block_bytes;  // What `quantize` writes for each block.
    // Null for weights that are floats, which take the activations as they are.
    void (*quantize)(const float* row, Index width, std::byte* inputs);
    void (*multiply)(const Rows& rows, std::span<const Token> tokens);
};

inline constexpr Index kTileRows = 96;
inline constexpr Index kFewRows = 64;
inline constexpr Index kLargestHead = 512;
inline constexpr Index kCells = 32;  // Attention visits this many KV cells at a time.
inline constexpr float kNoScore = std::numeric_limits<float>::lowest();

// The keys or the values of one head.
struct Cells {
    ggml_type type;
    const std::byte* first;
    Index stride;
    Index size;
};

// A row is one query head of one token. Those of a tile share their keys and values.
struct AttentionTile {
    Cells keys;
    Cells values;
    Index first_cell;
    Index end_cell;
    Index rows;
    float scale;
    std::array<const float*, kTileRows> queries;
    std::array<const std::byte*, kTileRows> masks;
};

// A row's online softmax: its highest score so far, and the sum of weights relative to that.
struct RunningSoftmax {
    float peak = kNoScore;
    float weight = 0;
};

struct alignas(kCacheLine) Attended {
    std::array<float, kTileRows * kLargestHead> gathered;  // Each row's weighted sum of values.
    std::array<RunningSoftmax, kTileRows> softmaxes;
};

using Attend = void (*)(const AttentionTile& tile, Attended& attended);

inline constexpr Index kSlabRows = 32;

// A value for each token, `stride` floats apart.
template <class Float>
struct Series {
    Float* first;
    Index stride;

    Float* at(Index token) const { return first + (token * stride); }
};

// Up to kSlabRows rows of a delta net's state for one head, which stay in the L1 cache while all tokens pass.
struct Slab {
    Series<const float> queries, keys, values, log_decays, rates;
    Series<float> outputs;
    Index tokens;
    Index rows;
    Index size;
    const float* before;
    std::span<float* const> after;  // As in States, for the whole sequence.
    Index offset;                   // Of the slab in each of `after`.
};

enum class RowOperation : std::uint8_t {
    add,
    multiply,
    multiply_by_one,  // By the one value of `second`.
    scale,            // By `parameter`.
    rms_norm,         // `parameter` is its epsilon.
    silu,
    swiglu,
    sigmoid,
    softplus,
    rotate,  // The Hadamard transform. The size is a power of two, and at least kMaxLanes.
};

// `to` may be an operand.
struct Row {
    float* to;
    const float* first;
    const float* second;
    Index size;
    float parameter;
};

inline constexpr Index kTaps = 4;
using ChannelRoutine = void (*)(const ggml_tensor& node, Index sequence, Index first_channel, Index end_channel);

struct Routines {
    const char* name;
    const Multiplier* (*multiplier)(ggml_type type);  // Null for a type that has no kernel.
    Attend attend_by_quads;                           // For up to kFewRows rows.
    Attend attend_by_strips;
    void (*compute_row)(RowOperation operation, const Row& row);
    void (*advance)(const Slab& slab);
    ChannelRoutine concatenate;
    ChannelRoutine convolve;
};

// The sets that this processor has. The last is the best.
std::span<const Routines* const> usable_sets();

}  // namespace reprise::kernels
