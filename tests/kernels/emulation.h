// Included before each file of kernels/arithmetic, this has SIMDe stand in for the instructions beyond AVX2.
#pragma once

#include <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

// SIMDe lacks these.
#define _mm512_cvtps_pd(floats) __builtin_convertvector(floats, __m512d)
#define _mm512_cvtepi8_epi32(bytes) simde_mm512_cvtepi16_epi32(_mm256_cvtepi8_epi16(bytes))

// Emulated instructions are long, so inlining them all would take minutes. This turns the attribute into an idle one.
#define flatten unused
