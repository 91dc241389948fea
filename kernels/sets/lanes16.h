// The instructions of AVX-512 with VNNI. lanes8.h describes each function. Include vectors.h, not this file.
#pragma once

namespace reprise::kernels::REPRISE_SET {

template <class Vector>
Vector settled(Vector value) {
    return value;
}

inline Floats multiply_add(Floats a, Floats b, Floats sum) { return _mm512_fmadd_ps(a, b, sum); }
inline Floats larger(Floats a, Floats b) { return _mm512_max_ps(a, b); }
inline Integers rounded(Floats values) { return as<Integers>(_mm512_cvtps_epi32(values)); }

inline std::array<EightFloats, 2> halves_of(Floats values) {
    return {__builtin_shufflevector(values, values, 0, 1, 2, 3, 4, 5, 6, 7),
            __builtin_shufflevector(values, values, 8, 9, 10, 11, 12, 13, 14, 15)};
}
inline EightFloats folded(Floats values) { return halves_of(values)[0] + halves_of(values)[1]; }
inline std::array<Doubles, 2> widened(Floats values) {
    return {_mm512_cvtps_pd(halves_of(values)[0]), _mm512_cvtps_pd(halves_of(values)[1])};
}
inline Floats narrowed(Doubles low, Doubles high) {
    return __builtin_shufflevector(__builtin_convertvector(low, EightFloats),
                                   __builtin_convertvector(high, EightFloats), 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12,
                                   13, 14, 15);
}
inline void stream(float* to, Floats values) {
    _mm256_stream_ps(to, halves_of(values)[0]);
    _mm256_stream_ps(to + 8, halves_of(values)[1]);
}

inline Floats load_halves(const void* from) { return _mm512_cvtph_ps(load<__m256i>(from)); }
inline Integers load_shorts(const void* from) { return as<Integers>(_mm512_cvtepu16_epi32(load<__m256i>(from))); }
inline Integers load_signed_bytes(const void* from) { return as<Integers>(_mm512_cvtepi8_epi32(load<__m128i>(from))); }
inline std::array<Floats, 2> halves_to_floats(Integers pairs) {
    using Halves = std::uint16_t __attribute__((vector_size(32)));
    const auto low = [](Integers lanes) -> Floats {
        return _mm512_cvtph_ps(as<__m256i>(__builtin_convertvector(lanes, Halves)));
    };
    return {low(pairs), low(pairs >> 16)};
}

inline Integers on_all_sides(__m128i side) { return as<Integers>(_mm512_broadcast_i32x4(side)); }
inline Integers load_sides(const std::byte* first, Index stride) {
    Raw sides = _mm512_castsi128_si512(load<__m128i>(first));
    sides = _mm512_inserti32x4(sides, load<__m128i>(first + stride), 1);
    sides = _mm512_inserti32x4(sides, load<__m128i>(first + (2 * stride)), 2);
    return as<Integers>(_mm512_inserti32x4(sides, load<__m128i>(first + (3 * stride)), 3));
}
inline Integers joined(const std::array<Eights, 2>& eights) {
    return as<Integers>(_mm512_inserti64x4(_mm512_castsi256_si512(eights[0]), eights[1], 1));
}

inline Four<Raw> transposed_sides(Integers first, Integers second, Integers third, Integers fourth) {
    const Raw low_12 = _mm512_unpacklo_epi32(raw(first), raw(second));
    const Raw high_12 = _mm512_unpackhi_epi32(raw(first), raw(second));
    const Raw low_34 = _mm512_unpacklo_epi32(raw(third), raw(fourth));
    const Raw high_34 = _mm512_unpackhi_epi32(raw(third), raw(fourth));
    return {_mm512_unpacklo_epi64(low_12, low_34), _mm512_unpackhi_epi64(low_12, low_34),
            _mm512_unpacklo_epi64(high_12, high_34), _mm512_unpackhi_epi64(high_12, high_34)};
}

inline Integers pick_bytes(Integers table, Integers indices) {
    return as<Integers>(_mm512_shuffle_epi8(raw(table), raw(indices)));
}
inline Integers absolute_bytes(Integers bytes) { return as<Integers>(_mm512_abs_epi8(raw(bytes))); }

template <std::uint32_t Bits, std::uint8_t Value>
Integers where_set(Integers bytes) {
    return as<Integers>(_mm512_maskz_mov_epi8(_mm512_test_epi8_mask(raw(bytes), raw(all_bits(Bits))),
                                              raw(all_bits(four_times(Value)))));
}

inline Integers add_byte_products(Integers sums, Integers numbers, Integers inputs, bool /*is_first*/) {
    return as<Integers>(_mm512_dpbusd_epi32(raw(sums), raw(numbers), raw(inputs)));
}
inline Integers whole_sums(Integers sums) { return sums; }

}  // namespace reprise::kernels::REPRISE_SET
