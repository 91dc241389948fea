// The short convolution over time in recurrent layers. Its input has a row for each channel, but comes from and goes
// to rows for each token, so both operations are mostly transposition.
#include <algorithm>

#include "operations.h"
#include "tensors.h"

namespace reprise::kernels {
namespace {

constexpr Index kTaps = 4;
constexpr Index kChannelsAtATime = 64;  // Whole cache lines of each token's row.

void concatenate(const ggml_tensor& node, Index sequence, Index first, Index end) {
    const ggml_tensor& past = *node.src[0];
    const ggml_tensor& fresh = *node.src[1];
    const Index width = node.ne[0];
    const Index tokens = fresh.ne[0];
    const auto stride = static_cast<Index>(fresh.nb[0] / sizeof(float));
    const float* from = row_of(fresh, 0, sequence);
    float* to = row_of(node, 0, sequence);
    for (Index channel = first; channel < end; ++channel)
        std::copy_n(row_of(past, channel, sequence), kTaps - 1, to + (channel * width));
    to += kTaps - 1;

    Index token = 0;
    for (; token + kLanes <= tokens; token += kLanes) {
        for (Index channel = first; channel < end; channel += 4) {
            auto&& columns = load_columns<Floats>(from + (token * stride) + channel, stride * Index{sizeof(float)});
            UNROLLED_FOR (i, 4) store(to + ((channel + i) * width) + token, columns[i]);
        }
    }
    for (; token < tokens; ++token) {
        for (Index channel = first; channel < end; ++channel)
            to[(channel * width) + token] = from[(token * stride) + channel];
    }
}

[[gnu::flatten]] void convolve(const ggml_tensor& node, Index sequence, Index first, Index end) {
    const ggml_tensor& input = *node.src[0];
    const auto row_bytes = static_cast<Index>(input.nb[1]);
    const Index tokens = node.ne[1];
    for (Index token = 0; token < tokens; token += kTaps) {
        const Index count = std::min(kTaps, tokens - token);
        for (Index channel = first; channel < end; channel += kLanes) {
            auto&& taps = load_columns<Floats>(row_of(*node.src[1], channel), kTaps * sizeof(float));
            const float* from = row_of(input, channel, sequence) + token;
            const auto put = [&](Index offset, const auto& window) {
                Floats sum = window(0) * taps[0];
                UNROLLED_FOR (i, kTaps - 1) sum = multiply_add(window(i + 1), taps[i + 1], sum);
                store(row_of(node, token + offset, sequence) + channel, sum);
            };
            if (count == kTaps) {
                auto&& early = load_columns<Floats>(from, row_bytes);
                auto&& late = load_columns<Floats>(from + kTaps - 1, row_bytes);
                UNROLLED_FOR (offset, kTaps) {
                    put(offset,
                        [&](Index i) { return offset + i < kTaps ? early[offset + i] : late[offset + i - kTaps + 1]; });
                }
                continue;
            }
            for (Index offset = 0; offset < count; ++offset) {
                auto&& window = load_columns<Floats>(from + offset, row_bytes);
                put(offset, [&](Index i) { return window[i]; });
            }
        }
    }
}

void plan_by_channel(Plan& plan, const ggml_tensor& node, Index channels, decltype(convolve)* kernel) {
    plan.add([&node, channels, kernel](const Worker& worker) {
        const Index step = round_up(divide_up(channels, Index{2} * worker.count()), kChannelsAtATime);
        const Index pieces = divide_up(channels, step);
        worker.share(pieces * node.ne[2], [&](Index piece) {
            const Index end = std::min(channels, ((piece % pieces) + 1) * step);
            for (Index first = piece % pieces * step; first < end; first += kChannelsAtATime)
                kernel(node, piece / pieces, first, std::min(end, first + kChannelsAtATime));
        });
    });
}

}  // namespace

bool plan_concatenation(Plan& plan, const ggml_tensor& node) {
    const ggml_tensor& past = *node.src[0];
    const ggml_tensor& fresh = *node.src[1];
    const bool is_transposed = fresh.type == GGML_TYPE_F32 && fresh.nb[1] == sizeof(float);
    const bool joins_rows = node.op_params[0] == 0 && past.ne[0] == kTaps - 1 && has_rows_of(past, GGML_TYPE_F32);
    if (!is_transposed || !joins_rows || !ggml_is_contiguous(&node) || node.ne[1] % kLanes != 0 || node.ne[3] != 1)
        return false;
    plan_by_channel(plan, node, node.ne[1], concatenate);
    return true;
}

bool plan_convolution(Plan& plan, const ggml_tensor& node) {
    const ggml_tensor& taps = *node.src[1];
    if (taps.ne[0] != kTaps || taps.type != GGML_TYPE_F32 || !ggml_is_contiguous(&taps)) return false;
    if (!has_rows_of(*node.src[0], GGML_TYPE_F32) || node.ne[0] % kLanes != 0) return false;
    plan_by_channel(plan, node, node.ne[0], convolve);
    return true;
}

}  // namespace reprise::kernels
