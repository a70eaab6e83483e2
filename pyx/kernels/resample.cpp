// Pooling, resizing, blending and joining of channels-last images, a strip of rows at a time.
#include "resample.h"

#include "epilogue.h"

namespace pl::PL_ISA {
namespace {

// Folds the rows of each window into `line`, then the columns of each window into the output.
template <class Combine>
void pool_with(const Pool& pool, const Image& in, const Image& out, const Strip& strip, float* line, float identity,
               const Combine& combine) {
  const Index channels = in.channels;
  const bool dense = in.pixel == channels;
  const Index runs = dense ? 1 : in.width, run = dense ? in.width * channels : channels;
  for (Index y = strip.begin; y < strip.end; ++y) {
    const Span rows = window_span(pool, pool.y, y, in.height, out.height);
    for (Index i = rows.begin; i < rows.end; i += 2) {
      const bool start = i == rows.begin, pair = i + 1 < rows.end;
      const float *upper = row_of(in, strip.image, i), *lower = row_of(in, strip.image, i + pair);
      float* to = line;
      for (Index r = 0; r < runs; ++r, upper += in.pixel, lower += in.pixel, to += run) {
        each_vector(run, [&](Index c, auto access) PL_LAMBDA {
          Vec value = access.get(upper + c);
          if (pair) value = combine(value, access.get(lower + c));
          access.put(to + c, start ? value : combine(access.get(to + c), value));
        });
      }
    }
    float* to = row_of(out, strip.image, y);
    for (Index x = 0; x < out.width; ++x, to += out.pixel) {
      Span columns = window_span(pool, pool.x, x, in.width, out.width);
      const Vec factor = splat(pool_factor(pool, rows, columns));
      if (rows.end <= rows.begin) columns.end = columns.begin;
      each_vector(channels, [&](Index c, auto access) PL_LAMBDA {
        Vec value = splat(identity);
        for (Index j = columns.begin; j < columns.end; ++j) value = combine(value, access.get(line + j * channels + c));
        access.put(to + c, value * factor);
      });
    }
  }
}

template <int Taps>
void interpolate(const Resize& resize, const Image& in, const Image& out, const Strip& strip, float* line) {
  const Index channels = in.channels;
  // Sets `count` values to the weighted sum of Taps spans.
  auto mix = [](const float* const(&from)[Taps], const float* weights, float* to, Index count) PL_LAMBDA {
    each_vector(count, [&](Index c, auto access) PL_LAMBDA {
      Vec sum = access.get(from[0] + c) * splat(weights[0]);
      PL_UNROLL
      for (int t = 1; t < Taps; ++t) sum = fma(access.get(from[t] + c), splat(weights[t]), sum);
      access.put(to + c, sum);
    });
  };
  const bool dense = in.pixel == channels;
  for (Index y = strip.begin; y < strip.end; ++y) {
    const float* from[Taps];
    for (Index x = 0; x < (dense ? 1 : in.width); ++x) {
      for (int t = 0; t < Taps; ++t)
        from[t] = row_of(in, strip.image, resize.rows.positions[y * Taps + t]) + x * in.pixel;
      mix(from, resize.rows.weights + y * Taps, line + x * channels, dense ? in.width * channels : channels);
    }
    float* to = row_of(out, strip.image, y);
    const int32_t* positions = resize.columns.positions;
    const float* weights = resize.columns.weights;
    for (Index x = 0; x < out.width; ++x, to += out.pixel, positions += Taps, weights += Taps) {
      if (channels == 1) {
        float sum = 0;
        for (int t = 0; t < Taps; ++t) sum += line[positions[t]] * weights[t];
        *to = sum;
      } else {
        for (int t = 0; t < Taps; ++t) from[t] = line + positions[t] * channels;
        mix(from, weights, to, channels);
      }
    }
  }
}

}  // namespace

void pool_rows(const Stage& stage, const Image& in, const Image& out, const Strip& strip, float* scratch) {
  const auto& pool = static_cast<const Pool&>(stage);
  if (in.storage != kFloats || out.storage != kFloats) return narrow_pool_rows(pool, in, out, strip, scratch);
  if (pool.average) {
    pool_with(pool, in, out, strip, scratch, 0.f, [](Vec a, Vec b) PL_LAMBDA { return a + b; });
  } else {
    pool_with(pool, in, out, strip, scratch, kLeast, [](Vec a, Vec b) PL_LAMBDA { return max(a, b); });
  }
}

void resize_rows(const Stage& stage, const Image& in, const Image& out, const Strip& strip, float* scratch) {
  const auto& resize = static_cast<const Resize&>(stage);
  if (resize.taps == 2) return interpolate<2>(resize, in, out, strip, scratch);
  if (resize.taps == 4) return interpolate<4>(resize, in, out, strip, scratch);
  const Index channels = in.channels;
  const int32_t* columns = resize.columns.positions;
  for (Index y = strip.begin; y < strip.end; ++y) {
    const float* from = row_of(in, strip.image, resize.rows.positions[y]);
    float* to = row_of(out, strip.image, y);
    if (channels == 1) {
      for (Index x = 0; x < out.width; ++x) to[x * out.pixel] = from[columns[x] * in.pixel];
    } else {
      for (Index x = 0; x < out.width; ++x) copy_floats(from + columns[x] * in.pixel, to + x * out.pixel, channels);
    }
  }
}

void blend_rows(const Stage& stage, const Image& in, const Image& out, const Strip& strip, float* scratch) {
  const auto& blend = static_cast<const Blend&>(stage);
  const bool all_floats = in.storage == kFloats && out.storage == kFloats && blend.addend.storage == kFloats;
  if (!all_floats || blend.post_scale || blend.post_shift) return narrow_blend_rows(blend, in, out, strip, scratch);
  const Index channels = in.channels;
  const float* gate = blend.gate ? blend.gate + strip.image * channels : nullptr;
  const Vec offset = splat(blend.gate_offset);
  for (Index y = strip.begin; y < strip.end; ++y) {
    const float* from = row_of(in, strip.image, y);
    const float* addend = blend.addend.data ? row_of(blend.addend, strip.image, y / blend.repeat_y) : nullptr;
    float* const row = row_of(out, strip.image, y);
    float* to = row;
    for (Index x = 0, repeats = 0; x < out.width; ++x, from += in.pixel, to += out.pixel) {
      each_vector(channels, [&](Index c, auto access) PL_LAMBDA {
        Vec value = access.get(from + c);
        if (gate) value = value * (access.get(gate + c) + offset);
        if (addend) value = value + access.get(addend + c);
        access.put(to + c, value);
      });
      if (addend && ++repeats == blend.repeat_x) addend += blend.addend.pixel, repeats = 0;
    }
    if (is_identity(blend.activation)) continue;
    const bool dense = out.pixel == channels;
    for (Index x = 0; x < (dense ? 1 : out.width); ++x) {
      activate_span(blend.activation, row + x * out.pixel, row + x * out.pixel,
                    dense ? out.width * channels : channels);
    }
  }
}

void join_rows(const Stage& stage, const Image& in, const Image& out, const Strip& strip, float*) {
  const auto& join = static_cast<const Join&>(stage);
  bool all_floats = out.storage == kFloats;
  for (Index i = 0; i < join.count; ++i) all_floats &= join.parts[i].image.storage == kFloats;
  if (!all_floats) return narrow_join_rows(join, in, out, strip);
  for (Index y = strip.begin; y < strip.end; ++y) {
    float* start = row_of(out, strip.image, y);
    for (Index i = 0; i < join.count; ++i) {
      const Enlarged& part = join.parts[i];
      const Image& image = i == join.position ? in : part.image;
      const Index channels = image.channels, repeats = part.repeat_x, from_pixel = image.pixel, to_pixel = out.pixel;
      const float* from = row_of(image, strip.image, y / part.repeat_y);
      float* to = start;
      for (Index x = 0; x < image.width; ++x, from += from_pixel) {
        for (Index r = 0; r < repeats; ++r, to += to_pixel) copy_floats(from, to, channels);
      }
      start += channels;
    }
  }
}

}  // namespace pl::PL_ISA
