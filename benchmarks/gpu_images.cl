// Follows the back end's common.cl. A 1x1 convolution and a 3x3 depthwise one on IN_OUT_CHANNEL images, in MACE's
// manner: a work-item computes 4 channels of 4 pixels, and the sampler supplies the padding.

constant sampler_t PADDED = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;

INLINE void write_pixels(write_only image2d_t y, const float4* sums, int quad, int left, int row, int side) {
  UNROLL for (int p = 0; p < 4; ++p) {
    if (left + p < side) write_imagef(y, (int2)(quad * side + left + p, row), sums[p]);
  }
}

kernel void pointwise(read_only image2d_t x, read_only image2d_t filter, write_only image2d_t y, int side) {
  const int quad = get_global_id(0), left = 4 * get_global_id(1), row = get_global_id(2);
  if (quad * side >= get_image_width(y) || left >= side || row >= get_image_height(y)) return;
  float4 sums[4] = {0.f, 0.f, 0.f, 0.f};
  for (int k = 0; 4 * k < get_image_width(filter); ++k) {
    float4 w[4];
    UNROLL for (int i = 0; i < 4; ++i) w[i] = read_imagef(filter, PADDED, (int2)(4 * k + i, quad));
    UNROLL for (int p = 0; p < 4; ++p) {
      const float4 v = read_imagef(x, PADDED, (int2)(k * side + left + p, row));
      sums[p] = mad(v.w, w[3], mad(v.z, w[2], mad(v.y, w[1], mad(v.x, w[0], sums[p]))));
    }
  }
  write_pixels(y, sums, quad, left, row, side);
}

kernel void depthwise(read_only image2d_t x, read_only image2d_t filter, write_only image2d_t y, int side) {
  const int quad = get_global_id(0), left = 4 * get_global_id(1), row = get_global_id(2);
  if (quad * side >= get_image_width(y) || left >= side || row >= get_image_height(y)) return;
  float4 sums[4] = {0.f, 0.f, 0.f, 0.f};
  UNROLL for (int i = 0; i < 3; ++i) {
    const int down = (uint)(row % side + i - 1) < (uint)side ? row + i - 1 : -1;
    float4 line[6];
    UNROLL for (int j = 0; j < 6; ++j) {
      line[j] = read_imagef(x, PADDED, (int2)((uint)(left + j - 1) < (uint)side ? quad * side + left + j - 1 : -1, down));
    }
    UNROLL for (int j = 0; j < 3; ++j) {
      const float4 w = read_imagef(filter, PADDED, (int2)(3 * i + j, quad));
      UNROLL for (int p = 0; p < 4; ++p) sums[p] = mad(line[p + j], w, sums[p]);
    }
  }
  write_pixels(y, sums, quad, left, row, side);
}
