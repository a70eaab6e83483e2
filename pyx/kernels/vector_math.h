// Transcendental functions of a vector, to a few units in the last place, and reductions across its lanes.
#pragma once

#include <cfloat>

#include "common.h"

namespace pl::PL_ISA {

// NaN passes through.
PL_INLINE Vec clamp(Vec x, Vec low, Vec high) { return min(high, max(low, x)); }

// NaN gives 0.
PL_INLINE Vec relu(Vec x) {
#if defined(PL_ARM)
  return if_less(splat(0), x, x, splat(0));
#else
  return max(x, splat(0));
#endif
}

// max and min, with a NaN in either argument passed on.
PL_INLINE Vec unless_nan(Vec a, Vec result) { return if_less(splat(-1), abs(a), result, a); }
PL_INLINE Vec larger(Vec a, Vec b) { return unless_nan(a, max(a, b)); }
PL_INLINE Vec smaller(Vec a, Vec b) { return unless_nan(a, min(a, b)); }

// Coefficients run from the constant term up.
template <class... Rest>
PL_INLINE Vec polynomial(Vec x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(constant);
  } else {
    return fma(polynomial(x, rest...), x, splat(constant));
  }
}

PL_INLINE Vec exp(Vec x, float least = -110.f) {
  x = clamp(x, splat(least), splat(90.f));
  const Vec n = round(x * splat(1.44269504f));
  // ln 2 in two parts, the first exact in few bits, so that the remainder keeps its precision.
  const Vec r = fma(n, splat(-1.42860682e-6f), fma(n, splat(-0.693145752f), x));
  return times_power_of_two(polynomial(r, 1.f, 1.f, 0.5f, 0.166665323f, 0.0416664737f, 0.00836855918f, 0.00139337f), n);
}

constexpr float kLog2E = 1.44269504f;

// For x within [-127, 127], where the lowest gives 0.
PL_INLINE Vec exp2(Vec x) {
  const Vec n = round(x);
  const Vec power = polynomial(x - n, 1.f, 0.693146978f, 0.240222421f, 0.0555073374f, 0.00967151266f, 0.00132647269f);
#if defined(__AVX2__) && !defined(__AVX512F__)
  // Within this range one factor will do, where times_power_of_two takes two.
  const __m256i exponent = _mm256_add_epi32(_mm256_cvtps_epi32(n.v), _mm256_set1_epi32(127));
  return power * Vec{_mm256_castsi256_ps(_mm256_slli_epi32(exponent, 23))};
#else
  return times_power_of_two(power, n);
#endif
}

PL_INLINE Vec tanh(Vec x) {
  const Vec near_zero = x * polynomial(x * x, 1.f, -1.f / 3, 2.f / 15, -17.f / 315, 62.f / 2835);
  return if_less(abs(x), splat(0.3f), near_zero, splat(1) - splat(2) / (exp(x + x) + splat(1)));
}

// erfc(x) for x >= 0: Abramowitz and Stegun 7.1.26.
PL_INLINE Vec erfc_positive(Vec x) {
  const Vec t = splat(1) / fma(x, splat(0.3275911f), splat(1));
  return t * polynomial(t, 0.254829592f, -0.284496736f, 1.421413741f, -1.453152027f, 1.061405429f) *
         exp(splat(0) - x * x);
}

PL_INLINE Vec erf(Vec x) {
  const Vec near_zero = x * splat(1.12837917f) * polynomial(x * x, 1.f, -1.f / 3, 1.f / 10, -1.f / 42, 1.f / 216);
  const Vec far = splat(1) - erfc_positive(abs(x));
  return if_less(abs(x), splat(0.35f), near_zero, if_less(x, splat(0), splat(0) - far, far));
}

// The logarithm of the normal distribution's tail is nearly a parabola, so a short polynomial gives the tail to 2e-7
// with no division. It falls to -127 at the limit.
PL_INLINE Vec gelu(Vec x) {
  const Vec tail = exp2(polynomial(min(abs(x), splat(12.97f)), -1.f, -1.15112185f, -0.459041512f, -0.0530276801f,
                                   0.00782352155f, -0.000689349527f, 2.38629223e-05f));
  return x * if_less(x, splat(0), tail, splat(1) - tail);
}

// A function for each row of activations.h.
template <int Kind>
PL_INLINE Vec formula(Vec x, Vec a = splat(0), Vec b = splat(0), Vec low = splat(0), Vec high = splat(0)) {
  if constexpr (Kind == kGelu) return gelu(x);
#define PL_ROW(kind, ...)       \
  if constexpr (Kind == kind) { \
    __VA_ARGS__                 \
  }
  PL_ACTIVATIONS(PL_ROW)
#undef PL_ROW
}

PL_INLINE Vec sigmoid(Vec x) { return formula<kSigmoid>(x); }

template <class Combine>
PL_INLINE float across_lanes(Vec x, const Combine& combine) {
  PL_UNROLL
  for (int width = kLanes; width > 1; width /= 2) {
    Vec low, high;
    zip(x, x, low, high);
    x = combine(low, high);
  }
  return first(x);
}

PL_INLINE float sum_lanes(Vec x) {
  return across_lanes(x, [](Vec a, Vec b) PL_LAMBDA { return a + b; });
}

PL_INLINE Vec lane_numbers() {
  static const float kNumbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(kNumbers);
}

// The first `count` lanes of x, and `rest` in the others.
PL_INLINE Vec keep_first(Vec x, Index count, Vec rest) { return if_less(lane_numbers(), splat(float(count)), x, rest); }

// Folds term(i, access) over the vectors of [0, count), in four chains that hide the latency of `combine`.
template <class Term, class Combine>
PL_INLINE float fold(Index count, float identity, const Term& term, const Combine& combine) {
  Vec chains[4] = {splat(identity), splat(identity), splat(identity), splat(identity)};
  Index i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    PL_UNROLL
    for (int j = 0; j < 4; ++j) chains[j] = combine(chains[j], term(i + j * kLanes, Whole{}));
  }
  for (; i + kLanes <= count; i += kLanes) chains[0] = combine(chains[0], term(i, Whole{}));
  if (i < count) chains[1] = combine(chains[1], keep_first(term(i, Partial(count - i)), count - i, splat(identity)));
  return across_lanes(combine(combine(chains[0], chains[1]), combine(chains[2], chains[3])), combine);
}

template <class Term>
PL_INLINE float sum_of(Index count, const Term& term) {
  return fold(count, 0.f, term, [](Vec a, Vec b) PL_LAMBDA { return a + b; });
}

// Paddle's softmax stops the distance from the maximum here, so the log of a masked probability is finite.
constexpr float kLeastExponent = -64.f;
// The maximum starts here and not at -inf, so that a row that is all masked comes out uniform.
constexpr float kLeastMaximum = -FLT_MAX;

void softmax_row(const float* x, float* y, Index length);

}  // namespace pl::PL_ISA
