// Reading planar images between their pixels. A work-item computes one value.

#ifdef WITH_grid_sample
// As in pyx/ops/point_sampling.h.
enum { ZEROS, BORDER, REFLECTION };

INLINE float pixel_position(float at, int size, GridSample a) {
  // Unfused, so that a point midway between two pixels goes where it does on the CPU.
#pragma OPENCL FP_CONTRACT OFF
  const float last = size - 1, margin = a.align_corners ? 0.f : 0.5f, span = last + 2 * margin;
  at = (at + 1) * (span / 2) - margin;
  if (a.outside == REFLECTION) {
    const float distance = fabs(at + margin), period = 2 * span;
    const float phase = span == 0 ? 0 : distance - floor(distance / period) * period;
    at = fmin(phase, period - phase) - margin;
  }
  if (a.outside != ZEROS) at = at < 0 ? 0 : at > last ? last : at;
  return a.nearest ? round(at) : at;
}

kernel void grid_sample(IN x, IN grid, OUT y, GridSample a) {
  uint plane = get_global_id(0);
  const int point = peel(&plane, a.points), image = plane / a.image.channels;
  if (image >= a.image.images) return;
  grid += a.grid.at + 2 * (image * a.points + point);
  x += a.x.at + plane * a.image.height * a.image.width;
  const float across = pixel_position(load(grid), a.image.width, a);
  const float down = pixel_position(load(grid + 1), a.image.height, a);
  float sum = 0.f;
  UNROLL for (int corner = 0; corner < 4; ++corner) {
    const float row = floor(down) + corner / 2, column = floor(across) + corner % 2;
    const float share = (1 - fabs(down - row)) * (1 - fabs(across - column));
    if (share > 0 && row >= 0 && row < a.image.height && column >= 0 && column < a.image.width) {
      sum += share * load(x + (int)row * a.image.width + (int)column);
    }
  }
  store(sum, y + a.y.at + get_global_id(0));
}
#endif

#ifdef WITH_roi_align
// The samples of one bin along one axis. Those outside [first, end) are known to miss the image.
typedef struct { float start, step; int bin, count, first, end; } Samples;

INLINE Samples samples_of(float start, float length, int bin, int bins, int wanted, int size) {
  Samples s = {start, length / bins, bin, wanted, 0, wanted};
  if (wanted > 0) return s;
  // A huge region has millions of them, at least half a pixel apart.
  s.count = ceil(s.step);
  const float spacing = s.step / s.count, near = start + s.step * bin, slack = 4;
  s.first = fmax(fmin((-1 - near) / spacing - slack, s.count), 0.f);
  s.end = fmin(fmax((size - near) / spacing + slack, 0.f), s.count);
  return s;
}

INLINE float position_of(Samples s, int sample) {
#pragma OPENCL FP_CONTRACT OFF
  return s.start + s.step * (s.bin + (sample + 0.5f) / s.count);
}

kernel void roi_align(IN x, global const Region* restrict regions, OUT y, RoiAlign a) {
  uint rest = get_global_id(0);
  if (rest >= a.count) return;
  const int column = peel(&rest, a.columns), row = peel(&rest, a.rows), channel = peel(&rest, a.image.channels);
  const Region region = regions[rest];
  const int height = a.image.height, width = a.image.width;
  const Samples down = samples_of(region.top, region.height, row, a.rows, a.samples, height);
  const Samples across = samples_of(region.left, region.width, column, a.columns, a.samples, width);
  x += a.x.at + (region.image * a.image.channels + channel) * height * width;
  float sum = 0.f;
  ROLLED for (int i = down.first; i < down.end; ++i) {
    ROLLED for (int j = across.first; j < across.end; ++j) {
      float v = position_of(down, i), h = position_of(across, j);
      if (v < -1 || v > height || h < -1 || h > width) continue;
      v = clamp(v, 0.f, height - 1.f), h = clamp(h, 0.f, width - 1.f);
      const int top = v, left = h, bottom = min(top + 1, height - 1), right = min(left + 1, width - 1);
      const float upper = mix(load(x + top * width + left), load(x + top * width + right), h - left);
      const float lower = mix(load(x + bottom * width + left), load(x + bottom * width + right), h - left);
      sum += mix(upper, lower, v - top);
    }
  }
  // A region with no area has no samples, and Paddle's mean of none is NaN.
  const bool is_empty = down.count <= 0 || across.count <= 0;
  store(is_empty ? NAN : sum / down.count / across.count, y + a.y.at + get_global_id(0));
}
#endif
