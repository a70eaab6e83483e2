// The transforms of one Winograd tile. The points are 0, then pairs of opposite sign, then infinity.
#include "gemm_tile.h"
#include "winograd.h"

namespace pl::PL_ISA {
namespace {

// Six points use these, which round less than the usual 1 and 2. Eight use 1, 2 and 1/2.
constexpr float kP = 0.75f, kQ = 1.5f;

constexpr float pair_point(int points, int pair) {
  if (points == 6) return pair == 0 ? kP : kQ;
  return pair == 0 ? 1 : pair == 1 ? 2 : 0.5f;
}

constexpr float power(float x, int exponent) { return exponent ? x * power(x, exponent - 1) : 1; }

// Each point's value weighs the inputs by the coefficients of the polynomial that is 0 at all other finite points.
PL_INLINE void transform_input(const Vec (&d)[1], Vec (&v)[1]) { v[0] = d[0]; }

PL_INLINE void transform_input(const Vec (&d)[6], Vec (&v)[6]) {
  constexpr float kP2 = kP * kP, kQ2 = kQ * kQ;
  const Vec even_p = fma(d[2], splat(-kQ2), d[4]), odd_p = fma(d[1], splat(-kQ2), d[3]);
  const Vec even_q = fma(d[2], splat(-kP2), d[4]), odd_q = fma(d[1], splat(-kP2), d[3]);
  v[0] = fma(d[0], splat(kP2 * kQ2), fma(d[2], splat(-kP2 - kQ2), d[4]));
  v[1] = fma(odd_p, splat(kP), even_p);
  v[2] = fma(odd_p, splat(-kP), even_p);
  v[3] = fma(odd_q, splat(kQ), even_q);
  v[4] = fma(odd_q, splat(-kQ), even_q);
  v[5] = fma(d[1], splat(kP2 * kQ2), fma(d[3], splat(-kP2 - kQ2), d[5]));
}

PL_INLINE void transform_input(const Vec (&d)[8], Vec (&v)[8]) {
  auto at_end = [&](int i) PL_LAMBDA { return fma(d[i + 2] - d[i + 4], splat(5.25f), d[i + 6] - d[i]); };
  auto at_one = [&](int i) PL_LAMBDA { return fma(d[i + 2], splat(-4.25f), d[i] + d[i + 4]); };
  auto at_two = [&](int i) PL_LAMBDA { return fma(d[i], splat(0.25f), fma(d[i + 2], splat(-1.25f), d[i + 4])); };
  auto at_half = [&](int i) PL_LAMBDA { return fma(d[i], splat(4), fma(d[i + 2], splat(-5), d[i + 4])); };
  v[0] = at_end(0);
  v[1] = at_one(2) + at_one(1);
  v[2] = at_one(2) - at_one(1);
  v[3] = fma(at_two(1), splat(2), at_two(2));
  v[4] = fma(at_two(1), splat(-2), at_two(2));
  v[5] = fma(at_half(1), splat(0.5f), at_half(2));
  v[6] = fma(at_half(1), splat(-0.5f), at_half(2));
  v[7] = at_end(1);
}

// Output i weighs each point's product by the point's i-th power.
template <int Points, int Outputs>
PL_INLINE void transform_output(const Vec (&m)[Points], Vec (&y)[Outputs]) {
  y[0] = m[0];
  if constexpr (Points > 1) {
    y[Outputs - 1] = m[Points - 1];
    PL_UNROLL
    for (int pair = 0; pair < Points / 2 - 1; ++pair) {
      const Vec sum = m[2 * pair + 1] + m[2 * pair + 2], difference = m[2 * pair + 1] - m[2 * pair + 2];
      float factor = 1;
      PL_UNROLL
      for (int i = 0; i < Outputs; ++i, factor *= pair_point(Points, pair)) {
        const Vec term = i % 2 ? difference : sum;
        if (pair == 0 && i > 0 && i < Outputs - 1) {
          y[i] = factor == 1 ? term : term * splat(factor);
        } else {
          y[i] = factor == 1 ? y[i] + term : fma(term, splat(factor), y[i]);
        }
      }
    }
  }
}

// Transforms each of `Lines` lines of In values into Out, and then across the lines into Across.
// get(line, i) gives the input, and put(i, values) takes the result.
template <int Lines, int Across, int In, int Out, class Transform, class Get, class Put>
PL_INLINE void transform_both_ways(const Transform& transform, const Get& get, const Put& put) {
  Vec half[Lines][Out];
  PL_UNROLL
  for (int line = 0; line < Lines; ++line) {
    Vec values[In];
    PL_UNROLL
    for (int i = 0; i < In; ++i) values[i] = get(line, i);
    transform(values, half[line]);
  }
  PL_UNROLL
  for (int i = 0; i < Out; ++i) {
    Vec values[Lines], result[Across];
    PL_UNROLL
    for (int line = 0; line < Lines; ++line) values[line] = half[line][i];
    transform(values, result);
    put(i, result);
  }
}

PL_INLINE Vec finite_or_zero(Vec x) { return if_less(abs(x), splat(INFINITY), x, splat(0)); }

// `pixels` has an address for each input, row by row. The four corner points between them depend on every input.
template <int Rows, int Columns>
Vec transform_pixels(const float* const* pixels, Index channels, float* to, Index point_stride) {
  Vec corners = splat(0);
  each_vector(channels, [&](Index c, auto access) PL_LAMBDA {
    float* point = to + c;
    PL_OPAQUE(pixels);
    transform_both_ways<Rows, Rows, Columns, Columns>([](const auto& d, auto& v) PL_LAMBDA { transform_input(d, v); },
                                                      [&](int i, int j)
                                                          PL_LAMBDA { return access.get(pixels[i * Columns + j] + c); },
                                                      [&](int column, const Vec(&values)[Rows]) PL_LAMBDA {
                                                        if (column == 0 || column == Columns - 1)
                                                          corners = corners + (values[0] + values[Rows - 1]);
                                                        PL_UNROLL
                                                        for (int i = 0; i < Rows; ++i) {
                                                          store(point, values[i]);
                                                          point += point_stride;
                                                          PL_OPAQUE(point);
                                                        }
                                                      });
  });
  return corners;
}

// Where the inputs of one piece lie along an axis, or -1 for those that count as 0. Those past what the tile's outputs
// need count as 0 too: they may not have been computed yet.
template <int Points>
PL_INLINE void locate(const TileAxis& axis, Index start, Index outputs, Index piece, Index size, Index (&at)[Points]) {
  const Index last_needed = axis.input_of(start + (outputs - 1) * axis.spacing, axis.window.kernel - 1);
  const Index end = min(size, last_needed + 1), step = axis.window.stride * axis.window.dilation;
  Index position = axis.input_of(start, piece ? axis.tap(piece, 0) : 0);
  for (int i = 0; i < Points; ++i, position += step) at[i] = position >= 0 && position < end ? position : -1;
}

template <int Rows, int Columns>
Vec load_piece(const Tiling& tiling, const Image& in, const TilePlace& place, Index piece_y, Index piece_x,
               Range channels, bool cleans, float* to, Index point_stride) {
  alignas(64) static constexpr float kZeros[kWinogradDepth] = {};
  Index ys[Rows], xs[Columns];
  locate(tiling.y, place.y, place.height, piece_y, in.height, ys);
  locate(tiling.x, place.x, place.width, piece_x, in.width, xs);
  const float* pixels[Rows * Columns];
  for (int i = 0; i < Rows; ++i) {
    const float* row = row_of(in, place.image, max(ys[i], 0)) + channels.begin;
    PL_UNROLL
    for (int j = 0; j < Columns; ++j) pixels[i * Columns + j] = (ys[i] | xs[j]) < 0 ? kZeros : row + xs[j] * in.pixel;
  }
  const Index count = channels.end - channels.begin;
  if (!cleans) return transform_pixels<Rows, Columns>(pixels, count, to, point_stride);
  for (Index c = 0; c < count; c += kLanes) {
    float clean[Rows * Columns][kLanes];
    const float* copies[Rows * Columns];
    for (int i = 0; i < Rows * Columns; ++i) {
      store(clean[i], finite_or_zero(Partial(min(kLanes, count - c)).get(pixels[i] + c)));
      copies[i] = clean[i];
    }
    transform_pixels<Rows, Columns>(copies, kLanes, to + c, point_stride);
  }
  return splat(0);
}

// 0 if the window of an output is all finite, and otherwise NaN.
float check_window(const Tiling& tiling, const Image& in, Index image, Index y, Index x) {
  const Range rows = taps_inside(tiling.y.window, y, in.height), columns = taps_inside(tiling.x.window, x, in.width);
  Vec sum = splat(0);
  for (Index ky = rows.begin; ky < rows.end; ++ky) {
    for (Index kx = columns.begin; kx < columns.end; ++kx) {
      const float* pixel = row_of(in, image, tiling.y.input_of(y, ky)) + tiling.x.input_of(x, kx) * in.pixel;
      each_vector(in.channels,
                  [&](Index c, auto access) PL_LAMBDA { sum = fma(access.get(pixel + c), splat(0), sum); });
    }
  }
  return zero_if_finite(sum);
}

// The first pixel of each row of a tile's outputs, and of its residual.
struct Outputs {
  Index height, width, step, residual_step;
  float* rows[kMaxOutputs];
  const float* residuals[kMaxOutputs];
  const float (*checks)[kMaxOutputs];  // null, or 0 or NaN for each output
};

template <int Rows, int Height, int Columns, int Width>
void transform_products(const Conv& conv, const Outputs& outputs, Range channels, const float* from,
                        Index point_stride) {
  const Epilogue& epilogue = conv.epilogue;
  const Index height = outputs.height, width = outputs.width, step = outputs.step;
  const int kind = register_kind(epilogue.activation);
  const bool residual_first = conv.residual.data && !epilogue.residual_last;
  auto transform = [&](Index offset, auto access) PL_LAMBDA {
    const Index c = channels.begin + offset;
    const Vec bias = epilogue.bias ? load(epilogue.bias + c) : splat(0);
    const float* point = from + c;
    transform_both_ways<Columns, Width, Rows, Height>(
        [](const auto& m, auto& y) PL_LAMBDA { transform_output(m, y); },
        [&](int, int) PL_LAMBDA {
          const Vec value = load(point);
          point += point_stride;
          PL_OPAQUE(point);
          return value;
        },
        [&](int i, Vec(&values)[Width]) PL_LAMBDA {
          if (i >= height) return;
          PL_UNROLL
          for (int j = 0; j < Width; ++j) values[j] = values[j] + bias;
          if (residual_first) {
            PL_UNROLL
            for (int j = 0; j < Width; ++j) {
              if (j < width) values[j] = values[j] + access.get(outputs.residuals[i] + j * outputs.residual_step + c);
            }
          }
          if (outputs.checks) {
            PL_UNROLL
            for (int j = 0; j < Width; ++j) values[j] = values[j] + splat(outputs.checks[i][j]);
          }
          activate_registers(kind, epilogue.activation, values);
          float* to = outputs.rows[i] + c;
          PL_UNROLL
          for (int j = 0; j < Width; ++j, to += step) {
            if (j < width) access.put(to, values[j]);
            PL_OPAQUE(to);
          }
        });
  };
  const Index count = channels.end - channels.begin;
  if constexpr (kLanes == 16) {
    // Masks cost nothing here, and one copy of the code is enough.
    for (Index offset = 0; offset < count; offset += kLanes) transform(offset, Partial(min(kLanes, count - offset)));
  } else {
    each_vector(count, transform);
  }
}

// Calls body(rows, height, columns, width) with the points and the outputs of each axis as constants.
template <class Body>
PL_INLINE void with_forms(const Tiling& tiling, const Body& body) {
  with_constant<kFormCount>(tiling.form + 1, [&](auto number) PL_LAMBDA {
    constexpr Form kForm = kForms[decltype(number)::value - 1];
    const Int<kForm.points> points;
    const Int<kForm.outputs> outputs;
    if constexpr (kForm.points == kMaxPoints) {
      if (tiling.y.points == 1) return body(Int<1>{}, Int<1>{}, points, outputs);
      if (tiling.x.points == 1) return body(points, outputs, Int<1>{}, Int<1>{});
    }
    body(points, outputs, points, outputs);
  });
}

}  // namespace

Vec load_tile(const Tiling& tiling, const Image& in, const TilePlace& place, Range depth, bool cleans, float* to,
              Index point_stride) {
  Vec corners = splat(0);
  const Index across = tiling.x.pieces(), down = tiling.y.pieces();
  with_forms(tiling, [&](auto rows, auto, auto columns, auto) PL_LAMBDA {
    for (Index piece_y = 0, at = 0; piece_y < down; ++piece_y) {
      for (Index piece_x = 0; piece_x < across; ++piece_x, at += tiling.piece_depth) {
        const Range channels{max(depth.begin - at, 0), min(depth.end - at, in.channels)};
        if (channels.begin >= channels.end) continue;
        corners = corners + load_piece<decltype(rows)::value, decltype(columns)::value>(
                                tiling, in, place, piece_y, piece_x, channels, cleans,
                                to + at + channels.begin - depth.begin, point_stride);
      }
    }
  });
  return corners;
}

void store_tile(const Conv& conv, const Tiling& tiling, const Image& in, const Image& out, const TilePlace& place,
                Range channels, bool cleaned, const float* from, Index point_stride) {
  Outputs outputs{place.height, place.width, tiling.x.spacing * out.pixel, tiling.x.spacing * conv.residual.pixel};
  float checks[kMaxOutputs][kMaxOutputs];
  outputs.checks = cleaned ? checks : nullptr;
  for (Index i = 0; i < place.height; ++i) {
    const Index y = place.y + i * tiling.y.spacing;
    outputs.rows[i] = row_of(out, place.image, y) + place.x * out.pixel;
    if (conv.residual.data) outputs.residuals[i] = residual_row(conv, place.image, y) + place.x * conv.residual.pixel;
    for (Index j = 0; cleaned && j < kMaxOutputs; ++j)
      checks[i][j] = j < place.width ? check_window(tiling, in, place.image, y, place.x + j * tiling.x.spacing) : 0;
  }
  with_forms(tiling, [&](auto rows, auto height, auto columns, auto width) PL_LAMBDA {
    transform_products<decltype(rows)::value, decltype(height)::value, decltype(columns)::value,
                       decltype(width)::value>(conv, outputs, channels, from, point_stride);
  });
  if (!needs_second_pass(conv.epilogue, conv.residual.data)) return;
  for (Index i = 0; i < place.height; ++i) {
    finish_rows(conv.epilogue, outputs.rows[i] + channels.begin, outputs.step, place.width,
                channels.end - channels.begin, conv.residual.data ? outputs.residuals[i] + channels.begin : nullptr,
                outputs.residual_step);
  }
}

// A point's value is the taps' polynomial there, over the product of its distances from the other finite points.
void filter_transform(Form form, float (&factors)[kMaxPoints][kMaxPoints]) {
  const int finite = form.points - 1;
  auto point = [&](int i) { return i == 0 ? 0.f : pair_point(form.points, (i - 1) / 2) * (i % 2 ? 1 : -1); };
  for (int i = 0; i < finite; ++i) {
    double distances = 1;
    for (int other = 0; other < finite; ++other) distances *= other == i ? 1 : point(i) - point(other);
    for (int tap = 0; tap < form.taps(); ++tap) factors[tap][i] = float(power(point(i), tap) / distances);
  }
  for (int tap = 0; tap < form.taps(); ++tap) factors[tap][finite] = tap == form.taps() - 1;
}

}  // namespace pl::PL_ISA
