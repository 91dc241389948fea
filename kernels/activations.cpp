#include "activations.h"

namespace reprise::kernels {
namespace {

constexpr float kLargestByte = 127;
constexpr float kSmallestPeak = 1e-30F;  // Keeps the inverse finite.

// Four vectors of whole numbers become one of bytes, with those of each lane side by side.
Integers lanes_to_bytes(const std::array<Integers, 4>& numbers) {
    const Integers packed =
        _mm256_packs_epi16(_mm256_packs_epi32(numbers[0], numbers[1]), _mm256_packs_epi32(numbers[2], numbers[3]));
    const __m128i order = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return _mm256_shuffle_epi8(packed, on_both_sides(order));
}

[[gnu::flatten]] void round_group(const float* values, int repeated_blocks, Activations& group) {
    Eight<std::array<Floats, 4>> columns;
    Floats peaks = all(kSmallestPeak);
    for (Index i = 0; i < kLanes; ++i) {
        columns[i] = load_columns<Floats>(values + (4 * i), kBlock * sizeof(float));
        const auto size = [&](int k) -> Floats { return _mm256_andnot_ps(all(-0.0F), columns[i][k]); };
        peaks = larger(peaks, larger(larger(size(0), size(1)), larger(size(2), size(3))));
    }
    const Floats blocks = {0, 1, 2, 3, 4, 5, 6, 7};
    const Floats is_new = _mm256_cmp_ps(blocks, all(static_cast<float>(repeated_blocks)), _CMP_GE_OQ);
    const Floats inverse = _mm256_and_ps(is_new, kLargestByte / peaks);

    std::array<Floats, 4> overlaps{};
    std::array<Floats, 4> squares{};
    std::array<Integers, 2> sums{};
    for (int i = 0; i < kLanes; ++i) {
        std::array<Integers, 4> numbers;
        UNROLLED_FOR (k, 4) {
            numbers[k] = _mm256_cvtps_epi32(columns[i][k] * inverse);
            const Floats rounded = _mm256_cvtepi32_ps(numbers[k]);
            overlaps[k] = multiply_add(rounded, columns[i][k], overlaps[k]);
            squares[k] = multiply_add(rounded, rounded, squares[k]);
            sums[i / 4] = _mm256_add_epi32(sums[i / 4], numbers[k]);
        }
        group.bytes[i] = lanes_to_bytes(numbers);
    }
    // The scale of least squared error, which is a little better than the one that the bytes were rounded with.
    const auto total = [](const std::array<Floats, 4>& parts) { return parts[0] + parts[1] + parts[2] + parts[3]; };
    group.scales = total(overlaps) / larger(total(squares), all(1));
    group.sums = group.scales * _mm256_cvtepi32_ps(_mm256_add_epi32(sums[0], sums[1]));
    group.half_sums = _mm256_blend_epi16(sums[0], _mm256_slli_epi32(sums[1], 16), 0xAA);
}

}  // namespace

void quantize_activations(const float* row, Index width, Activations* groups) {
    for (Index group = 0; group < divide_up(width, kGroup); ++group) {
        const Index first = first_of_group(group, width);
        round_group(row + first, static_cast<int>(((group * kGroup) - first) / kBlock), groups[group]);
    }
}

}  // namespace reprise::kernels
