#include "activations.h"

namespace reprise::kernels::REPRISE_SET {

[[gnu::flatten]] RoundedBlocks round_blocks(const float* values, Index blocks) {
    constexpr float kLargestByte = 127;
    constexpr float kSmallestPeak = 1e-30F;  // Keeps the inverse finite.
    std::array<float, kLanes * kBlock> padded;
    if (blocks < kLanes) {
        std::fill(std::copy_n(values, blocks * kBlock, padded.begin()), padded.end(), 0.0F);
        values = padded.data();
    }
    Eight<Four<Floats>> columns;
    Floats peaks = all(kSmallestPeak);
    for (Index i = 0; i < 8; ++i) {
        columns[i] = load_columns<Floats>(values + (4 * i), kBlock * sizeof(float));
        const auto size = [&](int k) { return as<Floats>(as<Integers>(columns[i][k]) & 0x7FFFFFFF); };
        peaks = larger(peaks, larger(larger(size(0), size(1)), larger(size(2), size(3))));
    }
    const Floats inverse = kLargestByte / peaks;

    RoundedBlocks result;
    Four<Floats> overlaps{};
    Four<Floats> squares{};
    for (Index i = 0; i < 8; ++i) {
        UNROLLED_FOR (k, 4) {
            result.numbers[(4 * i) + k] = rounded(columns[i][k] * inverse);
            const Floats number = to_floats(result.numbers[(4 * i) + k]);
            overlaps[k] = multiply_add(number, columns[i][k], overlaps[k]);
            squares[k] = multiply_add(number, number, squares[k]);
        }
    }
    // The scale of least squared error, which is a little better than the one that the bytes were rounded with.
    const auto total = [](const Four<Floats>& parts) { return parts[0] + parts[1] + parts[2] + parts[3]; };
    result.scales = total(overlaps) / larger(total(squares), all(1));
    return result;
}

}  // namespace reprise::kernels::REPRISE_SET
