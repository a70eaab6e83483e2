// Winograd's F(4x4, 3x3): 36 multiplications for 16 outputs in place of 144.
// The points are 0, +-kP, +-kQ and infinity, which round less than the usual 1 and 2.
#include "conv.h"

namespace pl::PL_ISA {
namespace {

constexpr float kP = 0.75f, kQ = 1.5f;
constexpr float kP2 = kP * kP, kQ2 = kQ * kQ;

PL_INLINE void transform_input(const Vec (&d)[6], Vec (&v)[6]) {
  const Vec even_p = fma(d[2], splat(-kQ2), d[4]), odd_p = fma(d[1], splat(-kQ2), d[3]);
  const Vec even_q = fma(d[2], splat(-kP2), d[4]), odd_q = fma(d[1], splat(-kP2), d[3]);
  v[0] = fma(d[0], splat(kP2 * kQ2), fma(d[2], splat(-kP2 - kQ2), d[4]));
  v[1] = fma(odd_p, splat(kP), even_p);
  v[2] = fma(odd_p, splat(-kP), even_p);
  v[3] = fma(odd_q, splat(kQ), even_q);
  v[4] = fma(odd_q, splat(-kQ), even_q);
  v[5] = fma(d[1], splat(kP2 * kQ2), fma(d[3], splat(-kP2 - kQ2), d[5]));
}

PL_INLINE void transform_output(const Vec (&m)[6], Vec (&y)[4]) {
  const Vec sum_p = m[1] + m[2], difference_p = m[1] - m[2], sum_q = m[3] + m[4], difference_q = m[3] - m[4];
  y[0] = m[0] + sum_p + sum_q;
  y[1] = fma(difference_p, splat(kP), difference_q * splat(kQ));
  y[2] = fma(sum_p, splat(kP2), sum_q * splat(kQ2));
  y[3] = fma(difference_p, splat(kP2 * kP), fma(difference_q, splat(kQ2 * kQ), m[5]));
}

PL_INLINE void transform_filter(const Vec (&g)[3], Vec (&u)[6]) {
  auto at = [&](float point, float norm)
                PL_LAMBDA { return fma(fma(g[2], splat(point), g[1]), splat(point), g[0]) / splat(norm); };
  u[0] = at(0, kP2 * kQ2);
  u[1] = at(kP, 2 * kP2 * (kP2 - kQ2));
  u[2] = at(-kP, 2 * kP2 * (kP2 - kQ2));
  u[3] = at(kQ, 2 * kQ2 * (kQ2 - kP2));
  u[4] = at(-kQ, 2 * kQ2 * (kQ2 - kP2));
  u[5] = g[2];
}

// Applies a transform of In values to Out along both axes: get(row, column) in, put(row, values) out.
template <int In, int Out, class Transform, class Get, class Put>
PL_INLINE void transform_square(const Transform& transform, const Get& get, const Put& put) {
  Vec half[In][Out];
  PL_UNROLL
  for (int row = 0; row < In; ++row) {
    Vec values[In];
    PL_UNROLL
    for (int column = 0; column < In; ++column) values[column] = get(row, column);
    transform(values, half[row]);
  }
  PL_UNROLL
  for (int column = 0; column < Out; ++column) {
    Vec values[In], result[Out];
    PL_UNROLL
    for (int row = 0; row < In; ++row) values[row] = half[row][column];
    transform(values, result);
    put(column, result);
  }
}

// Transformed tiles are laid out [point][tile][channel], with the 36 points numbered down each column.
struct Layout {
  Index tiles, in_stride, out_stride, in_point, out_point;
  bool weights_stay;

  explicit Layout(const Conv& conv) {
    in_stride = round_up(conv.in.channels, kLanes);
    out_stride = round_up(conv.out.channels, kLanes);
    const Index l2 = l2_bytes() / Index(sizeof(float));
    const Index weights = kWinogradPoints * conv.in.channels * out_stride;
    // Weights that do not stay in L2 are read again for each block, so blocks are then larger.
    weights_stay = weights <= l2 * 5 / 8;
    const Index room = weights_stay ? min(l2 * 3 / 4 - weights, l2 / 4) : l2;
    const Index unit = tile_rows(Panels(conv.out.channels).vectors(0));
    const Index total = ceil_div(conv.out.height, kWinogradTile) * ceil_div(conv.out.width, kWinogradTile);
    tiles = min(total, max(room / (kWinogradPoints * (in_stride + out_stride)) / unit, weights <= l2 ? 1 : 4) * unit);
    // An odd number of lines between points spreads them over the cache's sets.
    in_point = round_up(tiles * in_stride, kLine) | kLine;
    out_point = round_up(tiles * out_stride, kLine) | kLine;
  }
};

void load_tile(const Conv& conv, const Image& in, const Strip& strip, Index y, Index x, float* to, Index point_stride) {
  const Index top = y - conv.y.pad, left = x - conv.x.pad, pixel = in.pixel;
  // Rows past those that the strip needs may not have been computed yet.
  const Index bottom = min(in.height, strip.end + 2 - conv.y.pad);
  const float* rows[6];
  uint64_t inside = 0;
  const uint64_t columns =
      (1u << clamp(in.width - left, 0, 6)) - (1u << min(clamp(-left, 0, 6), clamp(in.width - left, 0, 6)));
  for (int i = 0; i < 6; ++i) {
    const bool row_inside = top + i >= 0 && top + i < bottom;
    rows[i] = row_of(in, strip.image, row_inside ? top + i : 0) + left * pixel;
    inside |= row_inside ? columns << 6 * i : 0;
  }
  auto transform = [&](auto edge, Index c, auto access) PL_LAMBDA {
    float* point = to + c;
    transform_square<6, 6>(
        transform_input,
        [&](int i, int j) PL_LAMBDA {
          return !edge.value || inside >> (6 * i + j) & 1 ? access.get(rows[i] + j * pixel + c) : splat(0);
        },
        [&](int, const Vec(&values)[6]) PL_LAMBDA {
          PL_UNROLL
          for (int i = 0; i < 6; ++i) {
            store(point, values[i]);
            point += point_stride;
            PL_OPAQUE(point);
          }
        });
  };
  Index c = 0;
  if (inside == (uint64_t(1) << kWinogradPoints) - 1) {
    for (; c + kLanes <= in.channels; c += kLanes) transform(Int<0>{}, c, Whole{});
  }
  for (; c < in.channels; c += kLanes) transform(Int<1>{}, c, Partial(min(kLanes, in.channels - c)));
}

void store_tile(const Conv& conv, const Image& out, const Strip& strip, Index y, Index x, Range channels,
                const float* from, Index point_stride) {
  const Epilogue& epilogue = conv.epilogue;
  const Index height = min(kWinogradTile, strip.end - y), width = min(kWinogradTile, out.width - x);
  const Index pixel = out.pixel, residual_pixel = conv.residual.pixel;
  const int kind = register_kind(epilogue.activation);
  const bool residual_first = conv.residual.data && !epilogue.residual_last;
  float* rows[kWinogradTile];
  const float* residuals[kWinogradTile];
  for (Index i = 0; i < kWinogradTile; ++i) {
    rows[i] = row_of(out, strip.image, y + min(i, height - 1)) + x * pixel;
    if (conv.residual.data) residuals[i] = residual_row(conv, strip.image, y + min(i, height - 1)) + x * residual_pixel;
  }
  each_vector(channels.end - channels.begin, [&](Index offset, auto access) PL_LAMBDA {
    const Index c = channels.begin + offset;
    const Vec bias = epilogue.bias ? load(epilogue.bias + c) : splat(0);
    const float* point = from + c;
    // Points run down each column, so this transform sees the tile transposed, and gives it a row at a time.
    transform_square<6, 4>(
        transform_output,
        [&](int, int) PL_LAMBDA {
          const Vec value = load(point);
          point += point_stride;
          PL_OPAQUE(point);
          return value;
        },
        [&](int i, Vec(&values)[4]) PL_LAMBDA {
          if (i >= height) return;
          PL_UNROLL
          for (int j = 0; j < 4; ++j) {
            values[j] = values[j] + bias;
            if (residual_first && j < width) values[j] = values[j] + access.get(residuals[i] + j * residual_pixel + c);
          }
          activate_registers(kind, epilogue.activation, values);
          PL_UNROLL
          for (int j = 0; j < 4; ++j) {
            if (j < width) access.put(rows[i] + j * pixel + c, values[j]);
          }
        });
  });
  if (!needs_second_pass(epilogue, conv.residual.data)) return;
  for (Index i = 0; i < height; ++i) {
    finish_rows(epilogue, rows[i] + channels.begin, pixel, width, channels.end - channels.begin,
                conv.residual.data ? residuals[i] + channels.begin : nullptr, residual_pixel);
  }
}

}  // namespace

Index winograd_scratch(const Conv& conv) {
  const Layout layout(conv);
  return kWinogradPoints * (layout.in_point + layout.out_point);
}

void pack_winograd(const Conv& conv, const float* oihw, const float* scale, float* packed) {
  const Index depth = conv.in.channels, point_stride = packed_size(depth, conv.out.channels);
  const Panels panels(conv.out.channels);
  for (Index p = 0; p < panels.count; ++p) {
    const Index begin = panels.begin(p), width = panels.vectors(p) * kLanes;
    for (Index d = 0; d < depth; ++d) {
      for (Index n = begin; n < begin + width; n += kLanes) {
        const Index lanes = min(kLanes, conv.out.channels - n);
        float taps[9 * kLanes] = {};
        transpose_floats(oihw + (n * depth + d) * 9, depth * 9, taps, kLanes, lanes, 9);
        const Vec factor = scale ? Partial(lanes).get(scale + n) : splat(1);
        float* to = packed + begin * depth + d * width + n - begin;
        transform_square<3, 6>(
            transform_filter, [&](int i, int j) PL_LAMBDA { return load(taps + (3 * i + j) * kLanes) * factor; },
            [&](int j, const Vec(&values)[6]) PL_LAMBDA {
              for (int i = 0; i < 6; ++i) store(to + (6 * j + i) * point_stride, values[i]);
            });
      }
    }
  }
}

void winograd_rows(const Conv& conv, const Image& in, const Image& out, const Strip& strip, float* scratch) {
  const Layout layout(conv);
  const Panels panels(out.channels);
  const Range range = share(panels.count, strip.part, strip.parts);
  if (range.begin == range.end) return;
  const Range channels{panels.begin(range.begin), panels.begin(range.end)};
  const Index across = ceil_div(out.width, kWinogradTile);
  const Index total = across * ceil_div(strip.end - strip.begin, kWinogradTile);
  const Index step = min(layout.tiles, even_step(total, layout.tiles, 4));
  const Index point_weights = packed_size(in.channels, out.channels);
  float* inputs = scratch;
  float* products = scratch + kWinogradPoints * layout.in_point;

  Tile t{};
  t.lda = layout.in_stride;
  t.k = in.channels;
  t.ldc = layout.out_stride;
  t.last_lanes = kLanes;
  t.activation = &conv.epilogue.activation;
  for (Index first = 0; first < total; first += step) {
    const Index count = min(step, total - first);
    auto each_tile = [&](const auto& body) PL_LAMBDA {
      Index y = strip.begin + first / across * kWinogradTile, x = first % across * kWinogradTile;
      for (Index i = 0; i < count; ++i) {
        body(i, y, x);
        x += kWinogradTile;
        if (x >= out.width) x = 0, y += kWinogradTile;
      }
    };
    each_tile([&](Index i, Index y, Index x) {
      load_tile(conv, in, strip, y, x, inputs + i * layout.in_stride, layout.in_point);
    });
    for (Index point = 0; point < kWinogradPoints; ++point) {
      const float* weights = conv.weights + point * point_weights;
      for (Index p = range.begin; p < range.end; ++p) {
        const Index size = t.k * panels.vectors(p) * kLanes, steps = steps_of(count, panels.vectors(p), t.k);
        t.a = inputs + point * layout.in_point;
        t.b = weights + panels.begin(p) * t.k;
        if (layout.weights_stay && first > 0) {
          // Each quarter of the points fetches one of the rows that the next tiles bring in, and one that they write.
          const Index next = first + count, y = strip.begin + next / across * kWinogradTile + point / 9;
          const Index x = next % across * kWinogradTile, width = count * kWinogradTile;
          const Index all_steps = 9 * steps * (range.end - range.begin);
          if (point % 9 == 0 && p == range.begin) {
            t.ahead[0] = look_ahead(row_of(in, strip.image, y + 1) + x * in.pixel, width * in.pixel, all_steps);
            t.ahead[1] = look_ahead(row_of(out, strip.image, y) + x * out.pixel, width * out.pixel, all_steps);
          }
        } else {
          const float* next = p + 1 < range.end ? t.b + size : weights + point_weights + channels.begin * t.k;
          t.ahead[0] = look_ahead(next, size / 2, steps);
          t.ahead[1] = look_ahead(next + size / 2, size / 2, steps);
        }
        t.c = products + point * layout.out_point + panels.begin(p);
        multiply_rows(t, count, panels.vectors(p));
      }
    }
    each_tile([&](Index i, Index y, Index x) {
      store_tile(conv, out, strip, y, x, channels, products + i * layout.out_stride, layout.out_point);
    });
  }
}

}  // namespace pl::PL_ISA
