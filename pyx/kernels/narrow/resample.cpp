// Pooling, blending and joining, where some image is stored narrow.
#include "../resample.h"

#include "narrow.h"

namespace pl::PL_ISA {
namespace {

// Levels keep their order as bytes.
void pool_largest_levels(const Pool& pool, const Image& in, const Image& out, const Strip& strip, char* line) {
  const Index channels = in.channels;
  for (Index y = strip.begin; y < strip.end; ++y) {
    const Span rows = window_span(pool, pool.y, y, in.height, out.height);
    const Index row_bytes = (in.width - 1) * in.pixel + channels;
    copy_vectors(pixels_of(in, strip.image, rows.begin).data, line, row_bytes);
    for (Index i = rows.begin + 1; i < rows.end; ++i) {
      const char* row = pixels_of(in, strip.image, i).data;
      for (Index at = 0; at < row_bytes; at += kVectorBytes)
        write_bytes(line + at, larger_bytes(read_bytes<Bytes>(line + at), read_bytes<Bytes>(row + at)));
    }
    char* to = pixels_of(out, strip.image, y).data;
    const Index pixel = in.pixel;
    for (Index x = 0; x < out.width; ++x, to += out.pixel) {
      const Span columns = window_span(pool, pool.x, x, in.width, out.width);
      for (Index c = 0; c < channels; c += kVectorBytes) {
        Bytes largest{};
        for (Index j = columns.begin; j < columns.end; ++j)
          largest = larger_bytes(largest, read_bytes<Bytes>(line + j * pixel + c));
        write_some<kVectorBytes>(to + c, reinterpret_cast<const char*>(&largest), min(kVectorBytes, channels - c));
      }
    }
  }
}

// Folds `count` pixels into a float for each of `channels`.
template <bool Average>
void fold_pixels(const Pixels& from, Index count, Range channels, float* totals) {
  const Vec step = splat(from.step);
  const Index stride = from.stride;
  const int storage = from.storage;
  for (Index c = channels.begin; c < channels.end; c += kLanes) {
    const char* pixel = from.from(0, c).data;
    Vec total = load(totals + c);
    if (Average && storage == kLevels) {
      Ints levels{};
      for (Index x = 0; x < count; ++x, pixel += stride) levels += widen_bytes(pixel);
      total = fma(to_floats(levels - int32_t(count * kZeroPoint)), step, total);
    } else {
      const Index lanes = channels.end - c;
      auto combine = [](Vec a, Vec b) PL_LAMBDA { return Average ? a + b : max(a, b); };
      auto value = [&](Index x) PL_LAMBDA { return load_stored(pixel + x * stride, storage, step, lanes); };
      // Pairs halve the wait for each step.
      Index x = 0;
      for (; x + 2 <= count; x += 2) total = combine(total, combine(value(x), value(x + 1)));
      if (x < count) total = combine(total, value(x));
    }
    store(totals + c, total);
  }
}

}  // namespace

void narrow_pool_rows(const Pool& pool, const Image& in, const Image& out, const Strip& strip, float* scratch) {
  const bool line_fits = in.pixel <= 2 * in.channels;
  if (!pool.average && in.storage == kLevels && out.storage == kLevels && line_fits && strip.parts == 1)
    return pool_largest_levels(pool, in, out, strip, reinterpret_cast<char*>(scratch));
  // Few enough pixels that they are still in L1 for their last channels.
  const Index stretch = max(16 * 1024 / (in.pixel * item_bytes(in.storage)), 16);
  const Range lines = share(ceil_div(in.channels, kLine), strip.part, strip.parts);
  const Range channels{lines.begin * kLine, min(lines.end * kLine, in.channels)};
  const Pixels totals{reinterpret_cast<char*>(scratch), 0, kFloats, 0};
  for (Index y = strip.begin; y < strip.end; ++y) {
    const Span rows = window_span(pool, pool.y, y, in.height, out.height);
    for (Index x = 0; x < out.width; ++x) {
      const Span columns = window_span(pool, pool.x, x, in.width, out.width);
      for (Index c = channels.begin; c < channels.end; c += kLanes)
        store(scratch + c, splat(pool.average ? 0 : kLeast));
      for (Index i = rows.begin; i < rows.end; ++i) {
        const Pixels row = pixels_of(in, strip.image, i);
        for (Index j = columns.begin; j < columns.end; j += stretch)
          (pool.average ? fold_pixels<true> : fold_pixels<false>)(row.from(j), min(stretch, columns.end - j), channels,
                                                                  scratch);
      }
      const Vec factor = splat(pool_factor(pool, rows, columns));
      for (Index c = channels.begin; c < channels.end; c += kLanes) store(scratch + c, load(scratch + c) * factor);
      convert_values(totals.from(0, channels.begin), pixels_of(out, strip.image, y).from(x, channels.begin),
                     channels.end - channels.begin);
    }
  }
}

void narrow_blend_rows(const Blend& blend, const Image& in, const Image& out, const Strip& strip, float* scratch) {
  const Index channels = in.channels, stride = round_up(channels, kLine);
  const Index block = max(kBlendFloats / stride, 1);
  float* const gate = scratch;
  float* const sums = scratch + stride;
  each_vector(channels, [&](Index c, auto access) PL_LAMBDA {
    const bool gated = blend.gate;
    store(gate + c, gated ? access.get(blend.gate + strip.image * channels + c) + splat(blend.gate_offset) : splat(1));
  });
  const Finishing finishing{false, nullptr, nullptr, blend.post_scale, blend.post_shift, blend.activation, false};
  for (Index y = strip.begin; y < strip.end; ++y) {
    const Pixels row = pixels_of(in, strip.image, y), addend = pixels_of(blend.addend, strip.image, y / blend.repeat_y);
    const Vec step = splat(row.step), addend_step = splat(addend.step);
    for (Index first = 0; first < out.width; first += block) {
      const Index count = min(block, out.width - first), repeats = blend.repeat_x;
      for (Index c = 0; c < channels; c += kLanes) {
        const char *from = row.from(first, c).data, *other = addend.from(first / repeats, c).data;
        const Vec factor = load(gate + c);
        float* to = sums + c;
        for (Index x = 0, repeated = first % repeats; x < count; repeated = 0, other += other ? addend.stride : 0) {
          const Vec added = other ? load_stored(other, addend.storage, addend_step, channels - c) : splat(0);
          for (const Index end = other ? min(x + repeats - repeated, count) : count; x < end; ++x) {
            store(to, fma(load_stored(from, row.storage, step, channels - c), factor, added));
            from += row.stride, to += stride;
          }
        }
      }
      finish_sums(finishing, {sums, stride, count, 0, channels, nullptr}, pixels_of(out, strip.image, y).from(first),
                  {});
    }
  }
}

void narrow_join_rows(const Join& join, const Image& in, const Image& out, const Strip& strip) {
  for (Index y = strip.begin; y < strip.end; ++y) {
    for (Index i = 0, channel = 0; i < join.count; ++i) {
      const Enlarged& part = join.parts[i];
      const Image& image = i == join.position ? in : part.image;
      const Pixels from = pixels_of(image, strip.image, y / part.repeat_y);
      Pixels to = pixels_of(out, strip.image, y).from(0, channel);
      const Index bytes = image.channels * item_bytes(to.storage), repeats = part.repeat_x;
      const bool converts = from.storage != to.storage;
      for (Index x = 0; x < image.width; ++x) {
        // A pixel is converted once, and its repeats are copies of that.
        const char* pixel = converts ? to.data : from.from(x).data;
        if (converts) convert_values(from.from(x), to, image.channels);
        for (Index r = converts; r < repeats; ++r) {
          for (Index at = 0; at < bytes; at += kVectorBytes)
            write_some<kVectorBytes>(to.data + r * to.stride + at, pixel + at, min(kVectorBytes, bytes - at));
        }
        to.data += repeats * to.stride;
      }
      channel += image.channels;
    }
  }
}

}  // namespace pl::PL_ISA
