// The operations that compute a row from the same row of their operands.
#include <algorithm>
#include <cmath>

#include "exponential.h"
#include "own_routines.h"

namespace reprise::kernels::REPRISE_SET {
namespace {

Floats load_some(const float* from, Index count) {
    std::array<float, kLanes> values{};
    std::copy_n(from, count, values.begin());
    return load(values.data());
}

// Applies `function` to vectors of the operands.
void map(const Row row, const auto& function, const auto*... operands) {
    Index i = 0;
    for (; i + kLanes <= row.size; i += kLanes) store(row.to + i, function(load(operands + i)...));
    if (i == row.size) return;
    const auto last = as<std::array<float, kLanes>>(function(load_some(operands + i, row.size - i)...));
    std::copy_n(last.begin(), row.size - i, row.to + i);
}

void scale(const Row& row, float factor) {
    map(row, [factor](Floats values) { return values * factor; }, row.first);
}

float inverse_rms(const Row& row) {
    std::array<DoubleSums, 2> sums{};
    Index i = 0;
    for (; i + (2 * kLanes) <= row.size; i += 2 * kLanes) {
        UNROLLED_FOR (k, 2) {
            const Floats values = load(row.first + i + (k * kLanes));
            sums[k] += values * values;
        }
    }
    const Doubles lanes = sums[0].low + sums[0].high + sums[1].low + sums[1].high;
    double sum = 0;
    UNROLLED_FOR (lane, kLanes / 2) sum += lanes[lane];
    for (; i < row.size; ++i) sum += row.first[i] * row.first[i];
    return static_cast<float>(1 / std::sqrt((sum / static_cast<double>(row.size)) + row.parameter));
}

Floats silu(Floats values) { return values / (1 + exponential(-larger(values, all(-80)))); }

template <int Distance = 1>
Floats rotated_lanes(Floats values) {
    if constexpr (Distance == kLanes) {
        return values;
    } else {
        const Floats signs = (lane_numbers() & Distance) == 0 ? all(1) : all(-1);
        return rotated_lanes<2 * Distance>(multiply_add(values, signs, swapped<Distance>(values)));
    }
}

// With this the engine spreads a head's outliers before it quantizes the head.
void rotate(const float* from, float* to, Index size) {
    const float factor = 1 / std::sqrt(static_cast<float>(size));
    for (Index i = 0; i < size; i += kLanes) store(to + i, rotated_lanes(load(from + i) * factor));
    for (Index distance = kLanes; distance < size; distance *= 2) {
        for (Index first = 0; first < size; first += 2 * distance) {
            for (Index i = first; i < first + distance; i += kLanes) {
                const Floats low = load(to + i);
                const Floats high = load(to + i + distance);
                store(to + i, low + high);
                store(to + i + distance, low - high);
            }
        }
    }
}

}  // namespace

[[gnu::flatten]] void compute_row(RowOperation operation, const Row& row) {
    // These two work on few values, and are here only so that they do not break a chain.
    const auto sigmoid = [](float value) { return 1 / (1 + std::exp(-value)); };
    const auto softplus = [](float value) { return value > 20 ? value : std::log1p(std::exp(value)); };
    switch (operation) {
        case RowOperation::add: map(row, [](Floats a, Floats b) { return a + b; }, row.first, row.second); break;
        case RowOperation::multiply: map(row, [](Floats a, Floats b) { return a * b; }, row.first, row.second); break;
        case RowOperation::multiply_by_one: scale(row, *row.second); break;
        case RowOperation::scale: scale(row, row.parameter); break;
        case RowOperation::rms_norm: scale(row, inverse_rms(row)); break;
        case RowOperation::silu: map(row, [](Floats values) { return silu(values); }, row.first); break;
        case RowOperation::swiglu:
            map(row, [](Floats gates, Floats values) { return silu(gates) * values; }, row.first, row.second);
            break;
        case RowOperation::sigmoid: std::transform(row.first, row.first + row.size, row.to, sigmoid); break;
        case RowOperation::softplus: std::transform(row.first, row.first + row.size, row.to, softplus); break;
        case RowOperation::rotate: rotate(row.first, row.to, row.size); break;
    }
}

}  // namespace reprise::kernels::REPRISE_SET
