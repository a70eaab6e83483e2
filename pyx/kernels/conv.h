// The convolution methods that have files of their own.
#pragma once

#include "gemm.h"

namespace pl::PL_ISA {

void depthwise_rows(const Conv&, const Image& in, const Image& out, const Strip&);

// Takes the method, as choose_conv does, if it costs less than a GEMM.
bool choose_winograd(Conv&, bool may_pair);
Index winograd_filter_size(const Conv&);
void pack_winograd(const Conv&, const float* oihw, const float* scale, float* packed);
void winograd_rows(const Conv&, const Image& in, const Image& out, const Strip&, float* scratch);

// The taps of output position `o` that fall inside an input of `size`.
PL_INLINE Range taps_inside(const Window& w, Index o, Index size) {
  const Index start = o * w.stride - w.pad;
  if (w.dilation == 1) return {clamp(-start, 0, w.kernel), clamp(size - start, 0, w.kernel)};
  return {min(ceil_div(max(-start, 0), w.dilation), w.kernel),
          min(ceil_div(max(size - start, 0), w.dilation), w.kernel)};
}

PL_INLINE const float* residual_row(const Conv& conv, Index image, Index y) {
  return conv.residual.data ? row_of(conv.residual, image, y) : nullptr;
}

}  // namespace pl::PL_ISA
