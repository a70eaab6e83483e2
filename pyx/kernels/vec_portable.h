// The vector type on any other CPU, from the compiler's own vectors. vec_avx512.h says what each function means.
#pragma once

#include <cstdint>

namespace pl::PL_ISA {

constexpr int kLanes = 4;
constexpr int kRegisters = 16;

struct Vec {
  typedef float Floats __attribute__((vector_size(4 * kLanes)));
  Floats v;
};
using Mask = Index;

template <class Function>
PL_INLINE Vec each_lane(const Function& function) {
  return {Vec::Floats{function(0), function(1), function(2), function(3)}};
}

PL_INLINE Mask first_lanes(Index count) { return count; }
PL_INLINE Vec splat(float x) { return {Vec::Floats{x, x, x, x}}; }
PL_INLINE Vec load(const float* p) { return {Vec::Floats{p[0], p[1], p[2], p[3]}}; }
PL_INLINE Vec load(const float* p, Mask count) {
  return each_lane([&](int i) PL_LAMBDA { return i < count ? p[i] : 0.f; });
}
PL_INLINE void store(float* p, Vec x) { std::memcpy(p, &x, sizeof(x)); }
PL_INLINE void store(float* p, Vec x, Mask count) {
  for (int i = 0; i < kLanes && i < count; ++i) p[i] = x.v[i];
}
PL_INLINE void prefetch(const float* p) { __builtin_prefetch(p, 0, 2); }

PL_INLINE Vec if_less(Vec a, Vec b, Vec yes, Vec no) { return {a.v < b.v ? yes.v : no.v}; }

PL_INLINE Vec operator+(Vec a, Vec b) { return {a.v + b.v}; }
PL_INLINE Vec operator-(Vec a, Vec b) { return {a.v - b.v}; }
PL_INLINE Vec operator*(Vec a, Vec b) { return {a.v * b.v}; }
PL_INLINE Vec operator/(Vec a, Vec b) { return {a.v / b.v}; }
PL_INLINE Vec fma(Vec a, Vec b, Vec c) { return {a.v * b.v + c.v}; }
PL_INLINE Vec max(Vec a, Vec b) { return if_less(b, a, a, b); }
PL_INLINE Vec min(Vec a, Vec b) { return if_less(a, b, a, b); }
PL_INLINE Vec abs(Vec x) {
  return each_lane([&](int i) PL_LAMBDA { return __builtin_fabsf(x.v[i]); });
}
PL_INLINE Vec sqrt(Vec x) {
  return each_lane([&](int i) PL_LAMBDA { return __builtin_sqrtf(x.v[i]); });
}
PL_INLINE Vec round(Vec x) {
  return each_lane([&](int i) PL_LAMBDA { return __builtin_rintf(x.v[i]); });
}

// In two factors, since 2^n alone may not be a normal float.
PL_INLINE Vec times_power_of_two(Vec x, Vec n) {
  typedef uint32_t Bits __attribute__((vector_size(4 * kLanes)));
  constexpr int kExponentBias = 127, kFractionBits = 23;
  const Bits biased = __builtin_convertvector(max(n + splat(2 * kExponentBias), splat(0)).v, Bits), half = biased >> 1;
  return {x.v * (Vec::Floats)(half << kFractionBits) * (Vec::Floats)((biased - half) << kFractionBits)};
}

PL_INLINE void zip(Vec a, Vec b, Vec& low, Vec& high) {
  low.v = Vec::Floats{a.v[0], b.v[0], a.v[1], b.v[1]};
  high.v = Vec::Floats{a.v[2], b.v[2], a.v[3], b.v[3]};
}

PL_INLINE float first(Vec x) { return x.v[0]; }

}  // namespace pl::PL_ISA
