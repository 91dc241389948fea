// Reads the keys or values of a KV cache as floats. A cell is a row of units, each with `kRuns` runs in `kBytes`.
#pragma once

#include "../sets/vectors.h"

namespace reprise::kernels::REPRISE_SET {

inline constexpr Index kHalf = sizeof(std::uint16_t);
inline constexpr Index kRun = 16;
inline constexpr Index kRunVectors = kRun / kLanes;

// `read` gives one vector of a unit.
struct F32Cell {
    static constexpr Index kRuns = 1, kBytes = kRun * sizeof(float);

    static Floats read(const std::byte* unit, Index vector) { return load(unit + (vector * sizeof(Floats))); }
};

struct F16Cell {
    static constexpr Index kRuns = 1, kBytes = kRun * kHalf;

    static Floats read(const std::byte* unit, Index vector) { return load_halves(unit + (vector * kLanes * kHalf)); }
};

inline Floats leading_scale(const std::byte* unit) {
    using Halves = std::uint16_t __attribute__((vector_size(kHalf * kLanes)));
    const Halves copies = load<std::uint16_t>(unit) + Halves{};
    return load_halves(&copies);
}

// block_formats.h has the layouts of these two.
struct Q80Cell {
    static constexpr Index kRuns = 2, kBytes = 34;

    static Floats read(const std::byte* unit, Index vector) {
        return to_floats(load_signed_bytes(unit + 2 + (vector * kLanes))) * leading_scale(unit);
    }
};

struct Q40Cell {
    static constexpr Index kRuns = 2, kBytes = 18;

    static Floats read(const std::byte* unit, Index vector) {
        const Integers bytes = load_signed_bytes(unit + 2 + (vector % kRunVectors * kLanes));
        return to_floats(((bytes >> (vector / kRunVectors * 4)) & 0x0F) - 8) * leading_scale(unit);
    }
};

// Calls `work` with the reader of a type.
void with_cell_type(ggml_type type, const auto& work) {
    switch (type) {
        case GGML_TYPE_Q8_0: return work(Q80Cell());
        case GGML_TYPE_Q4_0: return work(Q40Cell());
        case GGML_TYPE_F16: return work(F16Cell());
        default: return work(F32Cell());
    }
}

// Some cells that will be read next, and are fetched from memory meanwhile.
struct Upcoming {
    const std::byte* first = nullptr;
    Index stride = 0;
    Index bytes = 0;

    void fetch(Index cell) const { prefetch(first + (cell * stride), bytes); }
};

// Its cells are a little more than a power of two apart, so that they do not evict each other from the CPU's cache.
inline constexpr Index kPlainStride = kLargestHead + (kCacheLine / sizeof(float));
using PlainBlock = std::array<float, kCells * kPlainStride>;

// Converts kCells cells once, for the many rows that will read them.
inline Cells made_plain(const Cells& cells, PlainBlock& block) {
    const Index stride = cells.size + kPlainStride - kLargestHead;
    with_cell_type(cells.type, [&, cells]<class Cell>(Cell) {
        for (Index cell = 0; cell < kCells; ++cell) {
            const std::byte* unit = cells.first + (cell * cells.stride);
            for (Index i = 0; i < cells.size; i += Cell::kRuns * kRun, unit += Cell::kBytes) {
                std::array<Floats, Cell::kRuns * kRunVectors> values;
                UNROLLED_FOR (v, Cell::kRuns * kRunVectors) values[v] = Cell::read(unit, v);
                UNROLLED_FOR (v, Cell::kRuns * kRunVectors)
                    store(&block[(cell * stride) + i + (v * kLanes)], values[v]);
            }
        }
    });
    return {.type = GGML_TYPE_F32,
            .first = reinterpret_cast<const std::byte*>(block.data()),
            .stride = stride * Index{sizeof(float)},
            .size = cells.size};
}

// The block of cells from `cell` on.
inline Cells block_of(Cells cells, Index cell) {
    cells.first += cell * cells.stride;
    return cells;
}

inline Upcoming upcoming_of(const Cells& cells, Index cell) {
    // A cell may begin in the middle of a cache line.
    const auto bytes = static_cast<Index>(ggml_row_size(cells.type, cells.size));
    return {.first = block_of(cells, cell).first,
            .stride = cells.stride,
            .bytes = bytes % kCacheLine == 0 ? bytes : bytes + kCacheLine - 1};
}

// Whether a row's mask leaves any of kCells cells visible.
inline bool sees_any(const std::byte* mask) {
    const __m256i hidden = _mm256_set1_epi16(static_cast<std::int16_t>(0xFC00));  // Minus infinity.
    const __m256i others = (load<__m256i>(mask) ^ hidden) | (load<__m256i>(mask + 32) ^ hidden);
    return _mm256_testz_si256(others, others) == 0;
}

}  // namespace reprise::kernels::REPRISE_SET
