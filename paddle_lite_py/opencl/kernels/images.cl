// RGBA images, float or half, in MACE's packings. One work-item handles one pixel.

// images.py describes a packing as the pixel's x and y split into up to three indices each, fastest first. One of the
// six counts in fours along the axis that the lanes follow.
typedef struct {
  int dims[6];
  int strides[6];
  int lane_index, lane_stride, lane_count;
} Packing;

constant sampler_t NEAREST = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;

// (the offset of the pixel's first lane in the buffer, how many values are left along the lanes' axis)
INLINE int2 lanes_of(Packing a, int2 pixel) {
  int2 lanes = 0;
  uint rest = pixel.x;
  UNROLL for (int axis = 0; axis < 6; ++axis) {
    if (axis == 3) rest = pixel.y;
    const int index = peel(&rest, a.dims[axis]);
    lanes.x += index * a.strides[axis];
    if (axis == a.lane_index) lanes.y = a.lane_count - 4 * index;
  }
  return lanes;
}

#ifdef WITH_buffer_to_image
kernel void buffer_to_image(IN buffer, write_only image2d_t image, Packing a) {
  const int2 pixel = (int2)(get_global_id(0), get_global_id(1)), lanes = lanes_of(a, pixel);
  write_imagef(image, pixel, gather(buffer + lanes.x, a.lane_stride, lanes.y));
}
#endif

#ifdef WITH_image_to_buffer
kernel void image_to_buffer(read_only image2d_t image, OUT buffer, Packing a) {
  const int2 pixel = (int2)(get_global_id(0), get_global_id(1)), lanes = lanes_of(a, pixel);
  const float4 v = read_imagef(image, NEAREST, pixel);
  buffer += lanes.x;
  store(v.x, buffer);
  if (lanes.y > 1) store(v.y, buffer + a.lane_stride);
  if (lanes.y > 2) store(v.z, buffer + 2 * a.lane_stride);
  if (lanes.y > 3) store(v.w, buffer + 3 * a.lane_stride);
}
#endif

typedef struct { int count; } Terms;

#ifdef WITH_add_images
kernel void add_images(read_only image2d_t first, read_only image2d_t second, read_only image2d_t third,
                       read_only image2d_t fourth, write_only image2d_t out, Terms a) {
  const int2 pixel = (int2)(get_global_id(0), get_global_id(1));
  float4 sum = read_imagef(first, NEAREST, pixel);
  if (a.count > 1) sum += read_imagef(second, NEAREST, pixel);
  if (a.count > 2) sum += read_imagef(third, NEAREST, pixel);
  if (a.count > 3) sum += read_imagef(fourth, NEAREST, pixel);
  write_imagef(out, pixel, sum);
}
#endif
