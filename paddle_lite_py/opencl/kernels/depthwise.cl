// Follows conv.cl, once for each form. A work-item computes 4 channels of PIXELS pixels along a row.
// SIZE and STRIDE are those of a square, undilated window, or 0 for any window. Weights are [tap][padded_n].

#if GPU && SIZE <= 3
#define ROWS_OF_TAPS UNROLL
#else
#define ROWS_OF_TAPS ROLLED
#endif

kernel void VARIANT(IN x, FLOATS filter, IN residual, OUT y, Conv a) {
  uint row = get_global_id(0);
  const int channel = 4 * peel(&row, quads(a.n)), left = PIXELS * peel(&row, (a.out_width + PIXELS - 1) / PIXELS);
  const int first_pixel = row * a.out_width + left;
  if (first_pixel >= a.m) return;
  const int top = peel(&row, a.out_height) * a.rows.stride - a.rows.pad, start = left * a.columns.stride - a.columns.pad;
  const int corner = a.x.at + ((row * a.height + top) * a.width + start) * a.x.pitch + channel;
  global const real* weights = weights_in(filter, a);
  float4 sums[PIXELS];
  UNROLL for (int p = 0; p < PIXELS; ++p) sums[p] = bias_at(filter, a, 0, channel);

#if SIZE
  ROWS_OF_TAPS for (int i = 0; i < SIZE; ++i) {
    float4 line[(PIXELS - 1) * STRIDE + SIZE];
    UNROLL for (int j = 0; j < (PIXELS - 1) * STRIDE + SIZE; ++j) {
      line[j] = 0.f;
      if (((uint)(top + i) < (uint)a.height) & ((uint)(start + j) < (uint)a.width)) {
        line[j] = load4(x + (corner + (i * a.width + j) * a.x.pitch));
      }
    }
    UNROLL for (int j = 0; j < SIZE; ++j) {
      const float4 w = load4(weights + (i * SIZE + j) * a.padded_n + channel);
      UNROLL for (int p = 0; p < PIXELS; ++p) sums[p] = mad(line[p * STRIDE + j], w, sums[p]);
    }
  }
#else
  ROLLED for (int i = 0; i < a.rows.size; ++i) {
    ROLLED for (int j = 0; j < a.columns.size; ++j) {
      const int down = i * a.rows.dilation, across = j * a.columns.dilation;
      if ((uint)(top + down) >= (uint)a.height || (uint)(start + across) >= (uint)a.width) continue;
      const float4 w = load4(weights + (i * a.columns.size + j) * a.padded_n + channel);
      sums[0] = mad(load4(x + (corner + (down * a.width + across) * a.x.pitch)), w, sums[0]);
    }
  }
#endif

  // The sums take turns in the first register, so that the code has one epilogue.
  ROLLED for (int pixel = first_pixel; pixel < first_pixel + min(PIXELS, a.out_width - left); ++pixel) {
    finish(sums[0], residual_at(residual, a, 0, pixel, channel), y, a, 0, pixel, channel);
    UNROLL for (int p = 1; p < PIXELS; ++p) sums[p - 1] = sums[p];
  }
}

#undef ROWS_OF_TAPS
