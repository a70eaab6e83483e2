// The end of a convolution or GEMM. Cheap activations run on the accumulators; the others, which would bloat every
// tile variant, run in a second pass while the tile is still in cache.
#pragma once

#include "vector_math.h"

namespace pl::PL_ISA {

void activate_span(const Activation& activation, const float* x, float* y, Index count);

PL_INLINE bool is_identity(const Activation& f) { return f.kind == kIdentity && f.scale == 1 && f.shift == 0; }

PL_INLINE bool runs_in_registers(const Activation& f) {
  return f.kind <= kLeaky && f.scale == 1 && (f.shift == 0 || f.kind == kHardGate);
}

// Which activation `activate_registers` applies.
PL_INLINE int register_kind(const Activation& f) { return runs_in_registers(f) ? f.kind : kIdentity; }

template <int Count>
PL_INLINE void activate_registers(int kind, const Activation& f, Vec (&x)[Count]) {
  if (kind == kClamp) {
    const Vec low = splat(f.low), high = splat(f.high);
    PL_UNROLL
    for (int i = 0; i < Count; ++i) x[i] = clamp(x[i], low, high);
  } else if (kind == kHardGate) {
    const Vec a = splat(f.a), b = splat(f.b), low = splat(f.low), high = splat(f.high), shift = splat(f.shift);
    PL_UNROLL
    for (int i = 0; i < Count; ++i) x[i] = fma(x[i], clamp(fma(x[i], a, b), low, high), shift);
  } else if (kind == kLeaky) {
    const Vec a = splat(f.a);
    PL_UNROLL
    for (int i = 0; i < Count; ++i) x[i] = if_less(x[i], splat(0), x[i] * a, x[i]);
  }
}

// The second pass over `rows` rows of `columns` values. `residual`, which may be null, counts only if it comes last.
void finish_rows(const Epilogue& epilogue, float* out, Index stride, Index rows, Index columns, const float* residual,
                 Index residual_stride);

}  // namespace pl::PL_ISA
