// The vector type on AVX-512. Every vec_*.h has the same functions; max and min return their second argument on NaN.
#pragma once

#include <immintrin.h>

namespace pl::PL_ISA {

constexpr int kLanes = 16;
constexpr int kRegisters = 32;

struct Vec {
  __m512 v;
};
using Mask = __mmask16;

PL_INLINE Mask first_lanes(Index count) { return Mask((1u << count) - 1); }
PL_INLINE Vec splat(float x) { return {_mm512_set1_ps(x)}; }
PL_INLINE Vec load(const float* p) { return {_mm512_loadu_ps(p)}; }
PL_INLINE Vec load(const float* p, Mask mask) { return {_mm512_maskz_loadu_ps(mask, p)}; }
PL_INLINE void store(float* p, Vec x) { _mm512_storeu_ps(p, x.v); }
PL_INLINE void store(float* p, Vec x, Mask mask) { _mm512_mask_storeu_ps(p, mask, x.v); }
PL_INLINE void prefetch(const float* p) { _mm_prefetch(reinterpret_cast<const char*>(p), _MM_HINT_T1); }

PL_INLINE Vec operator+(Vec a, Vec b) { return {_mm512_add_ps(a.v, b.v)}; }
PL_INLINE Vec operator-(Vec a, Vec b) { return {_mm512_sub_ps(a.v, b.v)}; }
PL_INLINE Vec operator*(Vec a, Vec b) { return {_mm512_mul_ps(a.v, b.v)}; }
PL_INLINE Vec operator/(Vec a, Vec b) { return {_mm512_div_ps(a.v, b.v)}; }
PL_INLINE Vec fma(Vec a, Vec b, Vec c) { return {_mm512_fmadd_ps(a.v, b.v, c.v)}; }
PL_INLINE Vec max(Vec a, Vec b) { return {_mm512_max_ps(a.v, b.v)}; }
PL_INLINE Vec min(Vec a, Vec b) { return {_mm512_min_ps(a.v, b.v)}; }
PL_INLINE Vec abs(Vec x) { return {_mm512_abs_ps(x.v)}; }
PL_INLINE Vec sqrt(Vec x) { return {_mm512_sqrt_ps(x.v)}; }
PL_INLINE Vec round(Vec x) { return {_mm512_roundscale_ps(x.v, 0)}; }

// a < b ? yes : no
PL_INLINE Vec if_less(Vec a, Vec b, Vec yes, Vec no) {
  return {_mm512_mask_blend_ps(_mm512_cmp_ps_mask(a.v, b.v, _CMP_LT_OQ), no.v, yes.v)};
}

// x * 2^n, for whole n within [-252, 254]
PL_INLINE Vec times_power_of_two(Vec x, Vec n) { return {_mm512_scalef_ps(x.v, n.v)}; }

// Interleaves the lanes of a and b.
PL_INLINE void zip(Vec a, Vec b, Vec& low, Vec& high) {
  low.v = _mm512_permutex2var_ps(a.v, _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23), b.v);
  high.v =
      _mm512_permutex2var_ps(a.v, _mm512_setr_epi32(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31), b.v);
}

PL_INLINE float first(Vec x) { return _mm512_cvtss_f32(x.v); }

}  // namespace pl::PL_ISA
