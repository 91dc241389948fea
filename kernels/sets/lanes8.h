// The instructions of AVX2 and AVX-VNNI. A side is 16 bytes of a vector. Include vectors.h, not this file.
#pragma once

namespace reprise::kernels::REPRISE_SET {

// Forces the value to be computed here. The compiler would otherwise defer a chain of sums, and spill registers.
template <class Vector>
[[gnu::always_inline]] inline Vector settled(Vector value) {
    asm volatile("" : "+x"(value));
    return value;
}

inline Floats multiply_add(Floats a, Floats b, Floats sum) { return _mm256_fmadd_ps(a, b, sum); }
inline Floats larger(Floats a, Floats b) { return _mm256_max_ps(a, b); }
inline Integers rounded(Floats values) { return as<Integers>(_mm256_cvtps_epi32(values)); }
inline EightFloats folded(Floats values) { return values; }
// The low half of the lanes, and the high half.
inline std::array<Doubles, 2> widened(Floats values) {
    return {_mm256_cvtps_pd(_mm256_castps256_ps128(values)), _mm256_cvtps_pd(_mm256_extractf128_ps(values, 1))};
}
inline Floats narrowed(Doubles low, Doubles high) {
    return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
}
// Writes past the CPU's caches. `to` is aligned to 32 bytes.
inline void stream(float* to, Floats values) { _mm256_stream_ps(to, values); }

inline Floats load_halves(const void* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }
inline Integers load_shorts(const void* from) { return as<Integers>(_mm256_cvtepu16_epi32(load<__m128i>(from))); }
inline Integers load_signed_bytes(const void* from) {
    return as<Integers>(_mm256_cvtepi8_epi32(_mm_loadl_epi64(static_cast<const __m128i*>(from))));
}
// The 16-bit floats in the low halves of the lanes, and those in the high halves.
inline std::array<Floats, 2> halves_to_floats(Integers pairs) {
    const __m128i order = _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
    const __m256i apart =
        _mm256_permute4x64_epi64(_mm256_shuffle_epi8(raw(pairs), _mm256_broadcastsi128_si256(order)), 0xD8);
    return {_mm256_cvtph_ps(_mm256_castsi256_si128(apart)), _mm256_cvtph_ps(_mm256_extracti128_si256(apart, 1))};
}

inline Integers on_all_sides(__m128i side) { return as<Integers>(_mm256_broadcastsi128_si256(side)); }
// On Zen 3 an insertion takes four times as long as this blend.
inline Integers load_sides(const std::byte* first, Index stride) {
    return as<Integers>(_mm256_blend_epi32(_mm256_castsi128_si256(load<__m128i>(first)),
                                           raw(on_all_sides(load<__m128i>(first + stride))), 0xF0));
}
inline Integers joined(const std::array<Eights, 1>& eights) { return as<Integers>(eights[0]); }

// Transposes the 4 by 4 lanes on each side of four vectors.
inline Four<Raw> transposed_sides(Integers first, Integers second, Integers third, Integers fourth) {
    const Raw low_12 = _mm256_unpacklo_epi32(raw(first), raw(second));
    const Raw high_12 = _mm256_unpackhi_epi32(raw(first), raw(second));
    const Raw low_34 = _mm256_unpacklo_epi32(raw(third), raw(fourth));
    const Raw high_34 = _mm256_unpackhi_epi32(raw(third), raw(fourth));
    return {_mm256_unpacklo_epi64(low_12, low_34), _mm256_unpackhi_epi64(low_12, low_34),
            _mm256_unpacklo_epi64(high_12, high_34), _mm256_unpackhi_epi64(high_12, high_34)};
}

// Each byte of `indices` picks a byte of its own side of `table`.
inline Integers pick_bytes(Integers table, Integers indices) {
    return as<Integers>(_mm256_shuffle_epi8(raw(table), raw(indices)));
}
inline Integers absolute_bytes(Integers bytes) { return as<Integers>(_mm256_abs_epi8(raw(bytes))); }

// Each byte of the result is `Value` if that byte of `bytes` has the one bit of that byte of `Bits`, and else zero.
template <std::uint32_t Bits, std::uint8_t Value>
Integers where_set(Integers bytes) {
    // The instruction negates the value where it meets a byte's top bit, which only the last byte of `Bits` may have.
    constexpr std::uint32_t kLast = Bits >> 31U != 0 ? 256U - Value : Value;
    constexpr std::uint32_t kValues = (four_times(Value) >> 8U) | (kLast << 24U);
    return as<Integers>(_mm256_sign_epi8(raw(all_bits(kValues)), raw(bytes & Bits)));
}

#if REPRISE_VNNI
// Adds each lane's four products of unsigned `numbers` and signed `inputs` to `sums`.
inline Integers add_byte_products(Integers sums, Integers numbers, Integers inputs, bool /*is_first*/) {
    return as<Integers>(_mm256_dpbusd_epi32(raw(sums), raw(numbers), raw(inputs)));
}
inline Integers whole_sums(Integers sums) { return sums; }
#else
// Without VNNI, a lane holds two sums of 16 bits, which wrap around. The assembly keeps a running sum in its register,
// where the compiler would move it about.
inline Integers add_byte_products(Integers sums, Integers numbers, Integers inputs, bool is_first) {
    const Raw products = _mm256_maddubs_epi16(raw(numbers), raw(inputs));
    if (is_first) return settled(as<Integers>(as<Shorts>(sums) + as<Shorts>(products)));
    asm volatile("vpaddw %1, %0, %0" : "+x"(sums) : "x"(products));
    return sums;
}
inline Integers whole_sums(Integers sums) { return as<Integers>(_mm256_madd_epi16(raw(sums), _mm256_set1_epi16(1))); }

// Adds each lane's two products of signed 16-bit numbers to `sums`.
inline Integers add_short_products(Integers sums, Integers numbers, Integers inputs, bool is_first) {
    const auto products = as<Integers>(_mm256_madd_epi16(raw(numbers), raw(inputs)));
    if (is_first) return sums + products;
    asm volatile("vpaddd %1, %0, %0" : "+x"(sums) : "x"(products));
    return sums;
}

// Here both factors are signed bytes. The instruction wants one unsigned, so the number's sign moves to the input.
inline Integers add_signed_products(Integers sums, Integers numbers, Integers inputs, bool is_first) {
    const Raw pairs = _mm256_maddubs_epi16(raw(absolute_bytes(numbers)), _mm256_sign_epi8(raw(inputs), raw(numbers)));
    return add_short_products(sums, as<Integers>(pairs), all_bits(0x00010001), is_first);
}
#endif

}  // namespace reprise::kernels::REPRISE_SET
