// The vector type on SSE2, which every x86-64 CPU has. vec_avx512.h says what each function means.
#pragma once

#include <emmintrin.h>

namespace pl::PL_ISA {

constexpr int kLanes = 4;
constexpr int kRegisters = 16;

struct Vec {
  __m128 v;
};
using Mask = Index;

PL_INLINE Mask first_lanes(Index count) { return count; }
PL_INLINE Vec splat(float x) { return {_mm_set1_ps(x)}; }
PL_INLINE Vec load(const float* p) { return {_mm_loadu_ps(p)}; }
PL_INLINE Vec load(const float* p, Mask count) {
  if (count == kLanes) return load(p);
  return {_mm_setr_ps(p[0], count > 1 ? p[1] : 0, count > 2 ? p[2] : 0, 0)};
}
PL_INLINE void store(float* p, Vec x) { _mm_storeu_ps(p, x.v); }
PL_INLINE void store(float* p, Vec x, Mask count) {
  if (count == kLanes) return store(p, x);
  if (count & 2) {
    _mm_storel_pi(reinterpret_cast<__m64*>(p), x.v);
    x.v = _mm_movehl_ps(x.v, x.v);
    p += 2;
  }
  if (count & 1) _mm_store_ss(p, x.v);
}
PL_INLINE void prefetch(const float* p) { _mm_prefetch(reinterpret_cast<const char*>(p), _MM_HINT_T1); }

PL_INLINE Vec operator+(Vec a, Vec b) { return {_mm_add_ps(a.v, b.v)}; }
PL_INLINE Vec operator-(Vec a, Vec b) { return {_mm_sub_ps(a.v, b.v)}; }
PL_INLINE Vec operator*(Vec a, Vec b) { return {_mm_mul_ps(a.v, b.v)}; }
PL_INLINE Vec operator/(Vec a, Vec b) { return {_mm_div_ps(a.v, b.v)}; }
PL_INLINE Vec fma(Vec a, Vec b, Vec c) { return a * b + c; }
PL_INLINE Vec max(Vec a, Vec b) { return {_mm_max_ps(a.v, b.v)}; }
PL_INLINE Vec min(Vec a, Vec b) { return {_mm_min_ps(a.v, b.v)}; }
PL_INLINE Vec abs(Vec x) { return {_mm_andnot_ps(_mm_set1_ps(-0.f), x.v)}; }
PL_INLINE Vec sqrt(Vec x) { return {_mm_sqrt_ps(x.v)}; }
PL_INLINE Vec round(Vec x) { return {_mm_cvtepi32_ps(_mm_cvtps_epi32(x.v))}; }

PL_INLINE Vec if_less(Vec a, Vec b, Vec yes, Vec no) {
  const __m128 less = _mm_cmplt_ps(a.v, b.v);
  return {_mm_or_ps(_mm_and_ps(less, yes.v), _mm_andnot_ps(less, no.v))};
}

PL_INLINE Vec times_power_of_two(Vec x, Vec n) {
  const __m128i biased = _mm_add_epi32(_mm_cvtps_epi32(n.v), _mm_set1_epi32(254));
  const __m128i half = _mm_srli_epi32(biased, 1);
  return x * Vec{_mm_castsi128_ps(_mm_slli_epi32(half, 23))} *
         Vec{_mm_castsi128_ps(_mm_slli_epi32(_mm_sub_epi32(biased, half), 23))};
}

PL_INLINE void zip(Vec a, Vec b, Vec& low, Vec& high) {
  low.v = _mm_unpacklo_ps(a.v, b.v);
  high.v = _mm_unpackhi_ps(a.v, b.v);
}

PL_INLINE float first(Vec x) { return _mm_cvtss_f32(x.v); }

}  // namespace pl::PL_ISA
