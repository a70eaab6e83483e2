// The vector type on NEON, which every aarch64 CPU has. vec_avx512.h says what each function means, except that max
// and min here give NaN if either argument is.
#pragma once

#include <arm_neon.h>

namespace pl::PL_ISA {

constexpr int kLanes = 4;
constexpr int kRegisters = 32;

struct Vec {
  float32x4_t v;
};
using Mask = Index;

PL_INLINE Mask first_lanes(Index count) { return count; }
PL_INLINE Vec splat(float x) { return {vdupq_n_f32(x)}; }
PL_INLINE Vec load(const float* p) { return {vld1q_f32(p)}; }
PL_INLINE Vec load(const float* p, Mask count) {
  if (count == kLanes) return load(p);
  return {float32x4_t{p[0], count > 1 ? p[1] : 0, count > 2 ? p[2] : 0, 0}};
}
PL_INLINE void store(float* p, Vec x) { vst1q_f32(p, x.v); }
PL_INLINE void store(float* p, Vec x, Mask count) {
  if (count == kLanes) return store(p, x);
  float32x2_t rest = vget_low_f32(x.v);
  if (count & 2) {
    vst1_f32(p, rest);
    rest = vget_high_f32(x.v);
    p += 2;
  }
  if (count & 1) vst1_lane_f32(p, rest, 0);
}
PL_INLINE void prefetch(const float* p) { __builtin_prefetch(p, 0, 2); }

PL_INLINE Vec operator+(Vec a, Vec b) { return {vaddq_f32(a.v, b.v)}; }
PL_INLINE Vec operator-(Vec a, Vec b) { return {vsubq_f32(a.v, b.v)}; }
PL_INLINE Vec operator*(Vec a, Vec b) { return {vmulq_f32(a.v, b.v)}; }
PL_INLINE Vec operator/(Vec a, Vec b) { return {vdivq_f32(a.v, b.v)}; }
PL_INLINE Vec fma(Vec a, Vec b, Vec c) { return {vfmaq_f32(c.v, a.v, b.v)}; }
// sum += a[Lane] * b, which costs no more than fma. As assembly, it keeps the order in which a tile asks for it.
template <int Lane>
PL_INLINE void accumulate_lane(Vec& sum, Vec a, Vec b) {
  asm volatile("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(sum.v) : "w"(b.v), "w"(a.v), "i"(Lane));
}
PL_INLINE Vec max(Vec a, Vec b) { return {vmaxq_f32(a.v, b.v)}; }
PL_INLINE Vec min(Vec a, Vec b) { return {vminq_f32(a.v, b.v)}; }
PL_INLINE Vec abs(Vec x) { return {vabsq_f32(x.v)}; }
PL_INLINE Vec sqrt(Vec x) { return {vsqrtq_f32(x.v)}; }
PL_INLINE Vec round(Vec x) { return {vrndnq_f32(x.v)}; }

PL_INLINE Vec if_less(Vec a, Vec b, Vec yes, Vec no) { return {vbslq_f32(vcltq_f32(a.v, b.v), yes.v, no.v)}; }

PL_INLINE Vec times_power_of_two(Vec x, Vec n) {
  const int32x4_t biased = vaddq_s32(vcvtnq_s32_f32(n.v), vdupq_n_s32(254));
  const int32x4_t half = vshrq_n_s32(biased, 1);
  return x * Vec{vreinterpretq_f32_s32(vshlq_n_s32(half, 23))} *
         Vec{vreinterpretq_f32_s32(vshlq_n_s32(vsubq_s32(biased, half), 23))};
}

PL_INLINE void zip(Vec a, Vec b, Vec& low, Vec& high) {
  low.v = vzip1q_f32(a.v, b.v);
  high.v = vzip2q_f32(a.v, b.v);
}

PL_INLINE float first(Vec x) { return vgetq_lane_f32(x.v, 0); }

}  // namespace pl::PL_ISA
