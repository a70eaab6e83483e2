// One row times a matrix that is read in place. For a few rows, packing the matrix would cost more than the product.
#pragma once

#include "common.h"
#include "transformer.h"

namespace pl::PL_ISA {

// Lane i of the result is the sum of the lanes of sums[i].
PL_INLINE Vec sum_each(Vec (&sums)[kLanes]) {
  PL_UNROLL
  for (int half = kLanes / 2; half > 0; half /= 2) {
    PL_UNROLL
    for (int i = 0; i < half; ++i) {
      Vec low, high;
      zip(sums[i], sums[i + half], low, high);
      sums[i] = low + high;
    }
  }
  return sums[0];
}

constexpr Index kMostRowsUnpacked = 3;

inline bool has_unit_stride(const Matrices& layout) { return layout.column == 1 || layout.row == 1; }

// out = alpha * row * matrix, for k rows and n columns at the strides of `layout`, one of which is 1.
void multiply_row(const float* row, const float* matrix, const Matrices& layout, Index k, Index n, float alpha,
                  float* out);

}  // namespace pl::PL_ISA
