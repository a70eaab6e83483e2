// The end of a convolution or GEMM. Cheap activations run on the accumulators; the others, which would bloat every
// tile variant, run in a second pass while the tile is still in cache.
#pragma once

#include "vector_math.h"

namespace pl::PL_ISA {

void activate_span(const Activation& activation, const float* x, float* y, Index count);

PL_INLINE bool is_identity(const Activation& f) {
  return f.kind == kIdentity && f.scale == 1 && f.shift == 0 && f.levels.factor == 0;
}

PL_INLINE bool runs_in_registers(const Activation& f) {
  return f.kind <= kLeaky && f.scale == 1 && (f.shift == 0 || f.kind == kHardGate);
}

PL_INLINE bool needs_second_pass(const Epilogue& epilogue, bool has_residual) {
  return !runs_in_registers(epilogue.activation) || (has_residual && epilogue.residual_last);
}

constexpr int kThenLevels = 64;

// What `activate_registers` is to apply: a kind, plus kThenLevels.
PL_INLINE int register_kind(const Activation& f) {
  return runs_in_registers(f) ? f.kind + (f.levels.factor != 0) * kThenLevels : kIdentity;
}

PL_INLINE Vec to_levels(Vec x, const Levels& levels) {
  return round(clamp(x * splat(levels.factor), splat(levels.low), splat(levels.high))) * splat(levels.step);
}

template <int Count>
PL_INLINE void activate_registers(int steps, const Activation& f, Vec (&x)[Count]) {
  const int kind = steps & ~kThenLevels;
  if (kind == kRelu) {
    PL_UNROLL
    for (int i = 0; i < Count; ++i) x[i] = formula<kRelu>(x[i]);
  } else if (kind == kClamp) {
    const Vec low = splat(f.low), high = splat(f.high);
    PL_UNROLL
    for (int i = 0; i < Count; ++i) x[i] = formula<kClamp>(x[i], splat(0), splat(0), low, high);
  } else if (kind == kHardGate) {
    // x times the ramp, with the shift added in the same step.
    const Vec a = splat(f.a), b = splat(f.b), low = splat(f.low), high = splat(f.high), shift = splat(f.shift);
    PL_UNROLL
    for (int i = 0; i < Count; ++i) x[i] = fma(x[i], formula<kRamp>(x[i], a, b, low, high), shift);
  } else if (kind == kLeaky) {
    const Vec a = splat(f.a);
    PL_UNROLL
    for (int i = 0; i < Count; ++i) x[i] = formula<kLeaky>(x[i], a);
  }
  if (steps & kThenLevels) {
    PL_UNROLL
    for (int i = 0; i < Count; ++i) x[i] = to_levels(x[i], f.levels);
  }
}

// The second pass over `rows` rows of `columns` values. `residual`, which may be null, counts only if it comes last.
void finish_rows(const Epilogue& epilogue, float* out, Index stride, Index rows, Index columns, const float* residual,
                 Index residual_stride);

}  // namespace pl::PL_ISA
