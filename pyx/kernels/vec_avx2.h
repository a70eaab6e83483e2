// The vector type on AVX2 with FMA. vec_avx512.h says what each function means.
#pragma once

#include <immintrin.h>

namespace pl::PL_ISA {

constexpr int kLanes = 8;
constexpr int kRegisters = 16;

struct Vec {
  __m256 v;
};

// Masked stores are microcoded on AMD, so a store goes by `count` instead.
struct Mask {
  __m256i lanes;
  Index count;
};

PL_INLINE Mask first_lanes(Index count) {
  return {_mm256_cmpgt_epi32(_mm256_set1_epi32(int(count)), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)), count};
}
PL_INLINE Vec splat(float x) { return {_mm256_set1_ps(x)}; }
PL_INLINE Vec load(const float* p) { return {_mm256_loadu_ps(p)}; }
PL_INLINE Vec load(const float* p, Mask mask) { return {_mm256_maskload_ps(p, mask.lanes)}; }
PL_INLINE void store(float* p, Vec x) { _mm256_storeu_ps(p, x.v); }
PL_INLINE void store(float* p, Vec x, Mask mask) {
  if (mask.count == kLanes) return store(p, x);
  __m128 rest = _mm256_castps256_ps128(x.v);
  if (mask.count & 4) {
    _mm_storeu_ps(p, rest);
    rest = _mm256_extractf128_ps(x.v, 1);
    p += 4;
  }
  if (mask.count & 2) {
    _mm_storel_pi(reinterpret_cast<__m64*>(p), rest);
    rest = _mm_movehl_ps(rest, rest);
    p += 2;
  }
  if (mask.count & 1) _mm_store_ss(p, rest);
}
PL_INLINE void prefetch(const float* p) { _mm_prefetch(reinterpret_cast<const char*>(p), _MM_HINT_T1); }

PL_INLINE Vec operator+(Vec a, Vec b) { return {_mm256_add_ps(a.v, b.v)}; }
PL_INLINE Vec operator-(Vec a, Vec b) { return {_mm256_sub_ps(a.v, b.v)}; }
PL_INLINE Vec operator*(Vec a, Vec b) { return {_mm256_mul_ps(a.v, b.v)}; }
PL_INLINE Vec operator/(Vec a, Vec b) { return {_mm256_div_ps(a.v, b.v)}; }
PL_INLINE Vec fma(Vec a, Vec b, Vec c) { return {_mm256_fmadd_ps(a.v, b.v, c.v)}; }
PL_INLINE Vec max(Vec a, Vec b) { return {_mm256_max_ps(a.v, b.v)}; }
PL_INLINE Vec min(Vec a, Vec b) { return {_mm256_min_ps(a.v, b.v)}; }
PL_INLINE Vec abs(Vec x) { return {_mm256_andnot_ps(_mm256_set1_ps(-0.f), x.v)}; }
PL_INLINE Vec sqrt(Vec x) { return {_mm256_sqrt_ps(x.v)}; }
PL_INLINE Vec round(Vec x) { return {_mm256_round_ps(x.v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)}; }

PL_INLINE Vec if_less(Vec a, Vec b, Vec yes, Vec no) {
  return {_mm256_blendv_ps(no.v, yes.v, _mm256_cmp_ps(a.v, b.v, _CMP_LT_OQ))};
}

PL_INLINE Vec times_power_of_two(Vec x, Vec n) {
  const __m256i biased = _mm256_add_epi32(_mm256_cvtps_epi32(n.v), _mm256_set1_epi32(254));
  const __m256i half = _mm256_srli_epi32(biased, 1);
  return x * Vec{_mm256_castsi256_ps(_mm256_slli_epi32(half, 23))} *
         Vec{_mm256_castsi256_ps(_mm256_slli_epi32(_mm256_sub_epi32(biased, half), 23))};
}

PL_INLINE void zip(Vec a, Vec b, Vec& low, Vec& high) {
  const __m256 even = _mm256_unpacklo_ps(a.v, b.v), odd = _mm256_unpackhi_ps(a.v, b.v);
  low.v = _mm256_permute2f128_ps(even, odd, 0x20);
  high.v = _mm256_permute2f128_ps(even, odd, 0x31);
}

PL_INLINE float first(Vec x) { return _mm256_cvtss_f32(x.v); }

}  // namespace pl::PL_ISA
