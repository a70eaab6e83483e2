// Convolution as a product of m pixels by k = taps * depth inputs by n outputs, for each group, with no im2col buffer.
// The input is channels last, with `depth` a whole number of vectors. A filter is one buffer, since each
// costs a launch some time: the bias as floats, and then the weights. Both are padded with zeros.
// With `partial`, each of `splits` shares of k leaves its sums there, and conv_finish adds them up.

// Where the window of an output pixel starts. One past the last pixel is all padding.
typedef struct { int at, y, x; } Origin;

// A position along k.
typedef struct { int y, x, channel; } Tap;

INLINE Origin origin_of(const Conv a, int pixel, int group) {
  uint image = pixel;
  Origin origin;
  origin.x = peel(&image, a.out_width) * a.columns.stride - a.columns.pad;
  origin.y = peel(&image, a.out_height) * a.rows.stride - a.rows.pad;
  origin.at = a.x.at + ((image * a.height + origin.y) * a.width + origin.x) * a.x.pitch + group * a.depth;
  if (pixel >= a.m) origin.y = a.height;
  return origin;
}

INLINE Tap tap_of(const Conv a, uint k) {
  Tap tap;
  tap.channel = peel(&k, a.depth);
  tap.x = peel(&k, a.columns.size);
  tap.y = k;
  return tap;
}

INLINE Tap advanced(const Conv a, Tap tap, int step) {
  ROLLED for (tap.channel += step; tap.channel >= a.depth; tap.channel -= a.depth) {
    if (++tap.x == a.columns.size) tap.x = 0, ++tap.y;
  }
  return tap;
}

INLINE bool inside(const Conv a, Origin origin, Tap tap) {
  return (tap.y < a.rows.size) & ((uint)(origin.y + tap.y * a.rows.dilation) < (uint)a.height) &
         ((uint)(origin.x + tap.x * a.columns.dilation) < (uint)a.width);
}

INLINE int tap_offset(const Conv a, Tap tap) {
  return (tap.y * a.rows.dilation * a.width + tap.x * a.columns.dilation) * a.x.pitch + tap.channel;
}

INLINE global float4* partial_at(global float* partial, const Conv a, int split, int group, int pixel, int column) {
  return (global float4*)(partial + (((size_t)split * a.m + pixel) * a.groups + group) * a.padded_n + column);
}

INLINE float4 residual_at(global const real* residual, const Conv a, int group, int pixel, int column) {
  return residual ? get(residual, a.residual, pixel, group * a.n + column, a.n - column) : (float4)(0.f);
}

INLINE float4 bias_at(global const float* filter, const Conv a, int group, int column) {
  return *(global const float4*)(filter + group * a.padded_n + column);
}

INLINE global const real* weights_in(global const float* filter, const Conv a) {
  return (global const real*)(filter + a.groups * a.padded_n);
}

// 4 channels of the sums of an undilated 3x3 depthwise convolution. A pixel past the last gives anything.
INLINE float4 depthwise_3x3(global const real* x, global const float* filter, const Conv a, Origin origin, int channel) {
  global const real* taps = weights_in(filter, a);
  float4 sum = bias_at(filter, a, 0, channel);
  UNROLL_ON_GPU for (int tap = 0; tap < 9; ++tap) {
    const bool exists = ((uint)(origin.y + tap / 3) < (uint)a.height) & ((uint)(origin.x + tap % 3) < (uint)a.width);
    const int at = origin.at + (tap / 3 * a.width + tap % 3) * a.x.pitch + channel;
    sum = mad(exists ? load4(x + at) : (float4)(0.f), load4(taps + tap * a.padded_n + channel), sum);
  }
  return sum;
}

// Everything after the sum of products, for 4 channels of one pixel.
INLINE void finish(float4 sum, float4 added, global real* y, const Conv a, int group, int pixel, int column) {
  put(epilogue(sum, added, a.residual_last, a.activation), y, a.y, pixel, group * a.n + column, a.n - column);
}

#ifdef WITH_conv_finish
kernel void conv_finish(global float* partial, FLOATS filter, IN residual, OUT y, Conv a) {
  uint pixel = get_global_id(0);
  const int column = 4 * peel(&pixel, quads(a.n)), group = peel(&pixel, a.groups);
  if (pixel >= a.m) return;
  const float4 added = residual_at(residual, a, group, pixel, column);
  float4 sum = bias_at(filter, a, group, column);
#pragma unroll 4
  for (int split = 0; split < a.splits; ++split) sum += *partial_at(partial, a, split, group, pixel, column);
  finish(sum, added, y, a, group, pixel, column);
}
#endif
