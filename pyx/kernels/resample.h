// What pooling, blending and joining share between float images and narrow ones.
#pragma once

#include "common.h"

namespace pl::PL_ISA {

// The maximum of no values, as in Paddle.
constexpr float kLeast = -3.402823466e38f;

struct Span {
  Index begin, end;
  Index padded_size;
};

inline Span window_span(const Pool& pool, const Window& w, Index o, Index in_size, Index out_size) {
  if (pool.adaptive) {
    const Index begin = o * in_size / out_size, end = ceil_div((o + 1) * in_size, out_size);
    return {begin, end, end - begin};
  }
  // As in Paddle, the padding before the input also bounds the window after it.
  const Index begin = o * w.stride - w.pad, end = min(begin + w.kernel, in_size + w.pad);
  return {max(begin, 0), min(end, in_size), end - begin};
}

// What a window's sum or maximum is multiplied by.
inline float pool_factor(const Pool& pool, const Span& rows, const Span& columns) {
  if (!pool.average) return 1;
  const Index inside = (rows.end - rows.begin) * (columns.end - columns.begin);
  return 1.f / float(pool.exclusive ? inside : rows.padded_size * columns.padded_size);
}

void narrow_pool_rows(const Pool&, const Image& in, const Image& out, const Strip&, float* scratch);
void narrow_blend_rows(const Blend&, const Image& in, const Image& out, const Strip&, float* scratch);
void narrow_join_rows(const Join&, const Image& in, const Image& out, const Strip&);

}  // namespace pl::PL_ISA
