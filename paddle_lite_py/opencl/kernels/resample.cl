// Operators on channels-last images. A work-item computes 4 channels of one pixel.

typedef struct { int image, y, x, channel, pixel, left; } Place;

INLINE Place place_in(Extent out) {
  uint rest = get_global_id(0);
  Place place;
  place.channel = 4 * peel(&rest, quads(out.channels));
  place.left = out.channels - place.channel;
  place.pixel = rest;
  place.x = peel(&rest, out.width);
  place.y = peel(&rest, out.height);
  place.image = rest;
  return place;
}

// (begin, end, size with padding). As in Paddle, the padding before the input also bounds the window after it.
INLINE int3 span(Window window, int adaptive, int position, int size, int out_size) {
  int begin = position * window.stride - window.pad, end = min(begin + window.size, size + window.pad);
  if (adaptive) {
    begin = (long)position * size / out_size;
    end = ((long)(position + 1) * size + out_size - 1) / out_size;
  }
  return (int3)(max(begin, 0), min(end, size), end - begin);
}

#ifdef WITH_pool
kernel void pool(IN x, OUT y, Pool2d a) {
  const Place at = place_in(a.out);
  if (at.image >= a.out.images) return;
  const int3 rows = span(a.rows, a.adaptive, at.y, a.height, a.out.height);
  const int3 columns = span(a.columns, a.adaptive, at.x, a.width, a.out.width);
  float4 result = a.average ? 0.f : -FLT_MAX;
  ROLLED for (int i = rows.s0; i < rows.s1; ++i) {
    _Pragma("unroll 2") for (int j = columns.s0; j < columns.s1; ++j) {
      const float4 v = get(x, a.x, (at.image * a.height + i) * a.width + j, at.channel, at.left);
      result = a.average ? result + v : larger(result, v);
    }
  }
  if (a.average) result *= 1.f / (a.exclusive ? (rows.s1 - rows.s0) * (columns.s1 - columns.s0) : rows.s2 * columns.s2);
  put(result, y, a.y, at.pixel, at.channel, at.left);
}
#endif

#ifdef WITH_resize
// `positions` has `taps` items for each output row, and then for each output column. As many weights follow.
kernel void resize(IN x, global const int* restrict positions, OUT y, Resize a) {
  global const float* weights = (global const float*)(positions + (a.out.height + a.out.width) * a.taps);
  const Place at = place_in(a.out);
  if (at.image >= a.out.images) return;
  const int row_taps = at.y * a.taps, column_taps = (a.out.height + at.x) * a.taps;
  float4 sum = 0.f;
  ROLLED for (int i = row_taps; i < row_taps + a.taps; ++i) {
    ROLLED for (int j = column_taps; j < column_taps + a.taps; ++j) {
      const int pixel = (at.image * a.height + positions[i]) * a.width + positions[j];
      sum += weights[i] * weights[j] * get(x, a.x, pixel, at.channel, at.left);
    }
  }
  put(sum, y, a.y, at.pixel, at.channel, at.left);
}
#endif

#ifdef WITH_blend
kernel void blend(IN x, IN gate, IN addend, OUT y, Blend a) {
  const Place at = place_in(a.out);
  if (at.image >= a.out.images) return;
  float4 v = get(x, a.x, at.pixel, at.channel, at.left);
  if (gate) v *= get(gate, a.gate, at.image, at.channel, at.left) + a.gate_offset;
  if (addend) {
    const int row = (at.image * a.out.height + at.y) / a.repeat_y;
    v += get(addend, a.addend, row * (a.out.width / a.repeat_x) + at.x / a.repeat_x, at.channel, at.left);
  }
  put(activate(v, a.activation), y, a.y, at.pixel, at.channel, at.left);
}
#endif

#ifdef WITH_spread
// The second half of a transposed convolution. x holds each input pixel's products, as [group][tap][channel],
// with the channels padded to 8. A work-item computes 4 channels of one group.
kernel void spread(IN x, FLOATS bias, OUT y, Spread a) {
  uint rest = get_global_id(0);
  const int channel = 4 * peel(&rest, quads(a.group_channels)), left = a.group_channels - channel;
  const int group = peel(&rest, a.out.channels / a.group_channels), pixel = rest;
  const int across = peel(&rest, a.out.width) + a.columns.pad, down = peel(&rest, a.out.height) + a.rows.pad;
  if (rest >= a.out.images) return;
  const int padded = (a.group_channels + 7) & ~7;
  float4 sum = *(global const float4*)(bias + group * padded + channel);
  ROLLED for (int i = 0; i < a.rows.size; ++i) {
    const int row = (down - i * a.rows.dilation) / a.rows.stride;
    if (row < 0 || row >= a.height || row * a.rows.stride + i * a.rows.dilation != down) continue;
    ROLLED for (int j = 0; j < a.columns.size; ++j) {
      const int column = (across - j * a.columns.dilation) / a.columns.stride;
      if (column < 0 || column >= a.width || column * a.columns.stride + j * a.columns.dilation != across) continue;
      const int tap = (group * a.rows.size + i) * a.columns.size + j;
      sum += load4(x + (a.x.at + ((rest * a.height + row) * a.width + column) * a.x.pitch + tap * padded + channel));
    }
  }
  put(activate(sum, a.activation), y, a.y, pixel, group * a.group_channels + channel, left);
}
#endif
