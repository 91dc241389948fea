// What the formats share. A format describes a unit, which is the weights that a GGUF file stores together: `kBlocks`
// blocks in `kBytes`. Its `read` calls `use` with the weights of each block, or half block, in the order of their
// inputs. Sizes and offsets in a layout are bytes, and its scales are 16-bit floats unless it says otherwise.
#pragma once

#include "dots.h"

namespace reprise::kernels::REPRISE_SET {

// The same unit of kLanes rows.
struct Units {
    const std::byte* first;
    Index row_bytes;

    const std::byte* row(Index lane) const { return first + (lane * row_bytes); }
    Four<Integers> sixteen_at(Index offset) const { return load_columns(first + offset, row_bytes); }
    Eight<Integers> thirty_two_at(Index offset) const {
        auto&& low = sixteen_at(offset);
        auto&& high = sixteen_at(offset + 16);
        return {low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]};
    }
    // A load from 2r bytes before the unit in row r has that row's scale as its 16-bit number r.
    Floats leading_scales() const {
        Each<Each<std::uint16_t, 8>, kLanes / 8> halves;
        UNROLLED_FOR (eight, kLanes / 8) {
            const auto at = [&](Index r) { return load<__m128i>(row((8 * eight) + r) - (2 * r)); };
            const auto pair = [&](Index r) { return _mm_blend_epi16(at(r), at(r + 1), 0xAA); };
            const auto four = [&](Index r) { return _mm_blend_epi32(pair(r), pair(r + 2), 0xA); };
            store(&halves[eight], _mm_blend_epi32(four(0), four(4), 0xC));
        }
        return load_halves(&halves);
    }
    Floats trailing_scales(Index unit_bytes) const { return halves_to_floats(sixteen_at(unit_bytes - 16)[3])[1]; }
};

inline Integers low_nibbles(Integers bytes) { return bytes & four_times(0x0F); }
inline Integers high_nibbles(Integers bytes) { return low_nibbles(bytes >> 4); }

// The low nibbles are a block's first half.
inline Eight<Integers> split_nibbles(const Four<Integers>& bytes) {
    Eight<Integers> numbers;
    UNROLLED_FOR (i, 4) {
        numbers[i] = low_nibbles(bytes[i]);
        numbers[i + 4] = high_nibbles(bytes[i]);
    }
    return numbers;
}

inline Eight<Integers> looked_up(__m128i table, const Eight<Integers>& nibbles) {
    Eight<Integers> numbers;
    UNROLLED_FOR (i, 8) numbers[i] = pick_bytes(on_all_sides(table), nibbles[i]);
    return numbers;
}

// Spreads each lane's 32 bits over a block's numbers: a set bit becomes `Value`.
template <std::uint8_t Value>
Eight<Integers> spread_bits(Integers bits) {
    const Integers first_bytes = on_all_sides(_mm_setr_epi32(0, four_times(4), four_times(8), four_times(12)));
    Eight<Integers> numbers;
    UNROLLED_FOR (i, 4) {
        const Integers byte = pick_bytes(bits, first_bytes + four_times(i));
        numbers[2 * i] = where_set<0x08040201, Value>(byte);
        numbers[(2 * i) + 1] = where_set<0x80402010, Value>(byte);
    }
    return numbers;
}

inline Floats unsigned_byte(Integers bytes, Index which) { return to_floats((bytes >> (8 * which)) & 0xFF); }
inline Floats signed_byte(Integers bytes, Index which) {
    return to_floats(as<Integers>(as<Signed>(bytes << (24 - (8 * which))) >> 24));
}

}  // namespace reprise::kernels::REPRISE_SET
