// The sizes and costs that the fakes play.
#pragma once

#include <cstddef>

#include "types/state_shape.h"

namespace reprise::simulation {

inline constexpr std::size_t kKiB = 1024;
inline constexpr std::size_t kMiB = kKiB * kKiB;
inline constexpr std::size_t kGiB = kKiB * kMiB;

// A model on a GPU. Times are in seconds.
struct Profile {
    StateShape shape;
    double call = 0;
    double token = 0;
    double saved_byte = 0;
    double loaded_byte = 0;
    double rebuild = 1;  // Making a new context. This is a guess.
    double run = 0;      // Saving one stretch of adjacent cells. It was not measured on the H100.
};

// Measured on an H100: 2,596 tokens a second in calls of 512 and 74 in calls of one; a checkpoint of 149.6 MiB is saved
// to a reused buffer in 51 ms and loaded in 31.
inline constexpr std::size_t kQwenCheckpoint = 1496 * kMiB / 10;
inline constexpr double kQwenToken = ((512.0 / 2596) - (1.0 / 74)) / 511;
inline constexpr Profile kQwen{
    .shape = {.recurrent = true, .block = {.per_token = 64 * kKiB}, .checkpoint = {.fixed = kQwenCheckpoint}},
    .call = (1.0 / 74) - kQwenToken,
    .token = kQwenToken,
    .saved_byte = 0.051 / kQwenCheckpoint,
    .loaded_byte = 0.031 / kQwenCheckpoint};

// Its speed was not measured: it computes as Qwen does for each parameter, and copies as fast.
inline constexpr Profile kGemma{
    .shape = {.window = 1024, .block = {.per_token = 80 * kKiB}, .checkpoint = {.per_token = 800 * kKiB}},
    .call = kQwen.call * 31 / 27,
    .token = kQwen.token * 31 / 27,
    .saved_byte = kQwen.saved_byte,
    .loaded_byte = kQwen.loaded_byte};

// Qwen3.5-0.8B on two cores.
inline constexpr Profile kSmallQwen{
    .shape = {.recurrent = true, .block = {.per_token = 12 * kKiB}, .checkpoint = {.fixed = 19 * kMiB}},
    .call = 0.025,
    .token = 0.005,
    .saved_byte = kQwen.saved_byte,
    .loaded_byte = kQwen.loaded_byte};

// By default an NVMe drive. Rates are in bytes a second.
struct Drive {
    std::size_t budget = 32 * kGiB;
    double read_rate = 2e9;
    double write_rate = 1e9;
};

}  // namespace reprise::simulation
