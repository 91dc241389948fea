// The short convolution over time in recurrent layers. Its input has a row for each channel, but comes from and goes
// to rows for each token, so both operations are mostly transposition.
#include <algorithm>

#include "../sets/vectors.h"
#include "../tensors.h"
#include "own_routines.h"

namespace reprise::kernels::REPRISE_SET {

void concatenate(const ggml_tensor& node, Index sequence, Index first, Index end) {
    const ggml_tensor& past = *node.src[0];
    const ggml_tensor& fresh = *node.src[1];
    const Index width = node.ne[0];
    const Index tokens = fresh.ne[0];
    const auto stride = static_cast<Index>(fresh.nb[0] / sizeof(float));
    const float* from = row_of(fresh, 0, sequence);
    float* to = row_of(node, 0, sequence);
    for (Index channel = first; channel < end; ++channel)
        std::memcpy(to + (channel * width), row_of(past, channel, sequence), (kTaps - 1) * sizeof(float));
    to += kTaps - 1;

    Index token = 0;
    for (; token + kLanes <= tokens; token += kLanes) {
        for (Index ahead = token + kLanes; ahead < std::min(tokens, token + (2 * kLanes)); ++ahead)
            prefetch(from + (ahead * stride) + first, (end - first) * Index{sizeof(float)});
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
        for (Index ahead = token + (2 * kTaps); ahead < std::min(tokens, token + (3 * kTaps)); ++ahead)
            prefetch(row_of(node, ahead, sequence) + first, (end - first) * Index{sizeof(float)});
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

}  // namespace reprise::kernels::REPRISE_SET
