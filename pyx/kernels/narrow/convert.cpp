// Values on their way from one storage to another, or into the words that a product reads.
#include "narrow.h"

namespace pl::PL_ISA {
namespace {

constexpr Index kGroup = 4 * kLanes;
constexpr float kTopLevel = 127;

// Calls body(at, x) for each four vectors of values. Those past `count` are zero.
template <class Body>
PL_INLINE void each_group(const Pixels& from, Index count, const float* gate, const Body& body) {
  const char* const data = from.data;
  const int storage = from.storage;
  const Index size = item_bytes(storage);
  const Vec step = splat(from.step);
  for (Index at = 0; at < count; at += kGroup) {
    Vec x[4];
    if (storage == kFloats && !gate && at + kGroup <= count) {
      PL_UNROLL
      for (int i = 0; i < 4; ++i) x[i] = load(reinterpret_cast<const float*>(data) + at + i * kLanes);
    } else {
      PL_UNROLL
      for (int i = 0; i < 4; ++i) {
        const Index first = at + i * kLanes, lanes = min(count - first, kLanes);
        x[i] = splat(0);
        if (lanes <= 0) continue;
        x[i] = load_stored(data + first * size, storage, step, lanes);
        if (gate) x[i] = x[i] * load(gate + first, first_lanes(lanes));
        if (lanes < kLanes) x[i] = keep_first(x[i], lanes, splat(0));
      }
    }
    body(at, x);
  }
}

PL_INLINE Bytes levels_of(Vec (&x)[4], float factor) {
  PL_UNROLL
  for (int i = 0; i < 4; ++i) x[i] = min(splat(kTopLevel), x[i] * splat(factor));
  return to_stored_levels(x);
}

// Writes one vector of stored levels as the words of `dots`.
PL_INLINE void write_level_words(int dots, const char* levels, Index at, char* to) {
  const uint8_t sign_bit = has_signed_inputs(dots) ? 0x80 : 0;
  if (dots != kInt8Pairs) return write_bytes(to + at, read_bytes<Bytes>(levels) ^ sign_bit);
  write_bytes(to + 2 * at, widen_to_pairs(levels) & 0x00ff00ff);
  write_bytes(to + 2 * at + kVectorBytes, widen_to_pairs(levels + kVectorBytes / 2) & 0x00ff00ff);
}

}  // namespace

void stage_values(int dots, const Pixels& from, Index count, float factor, const float* gate, char* to) {
  if (has_float_inputs(dots)) {
    each_group(from, count, gate, [&](Index at, Vec(&x)[4]) PL_LAMBDA {
      PL_UNROLL
      for (int i = 0; i < 4; ++i) store(reinterpret_cast<float*>(to) + at + i * kLanes, x[i]);
    });
  } else if (from.storage == kLevels) {
    const char* const levels = from.data;
    for (Index at = 0; at < count; at += kGroup) write_level_words(dots, levels + at, at, to);
  } else if (is_int8(dots)) {
    each_group(from, count, nullptr, [&](Index at, Vec(&x)[4]) PL_LAMBDA {
      const Bytes levels = levels_of(x, factor);
      write_level_words(dots, reinterpret_cast<const char*>(&levels), at, to);
    });
  } else if (from.storage == kBf16s && !gate) {
    copy_vectors(from.data, to, 2 * count);
  } else {
#if defined(__AVX512F__)
    each_group(from, count, gate, [&](Index at, Vec(&x)[4]) PL_LAMBDA {
      write_bytes(to + 2 * at, narrow_to_bf16(x[0], x[1]));
      write_bytes(to + 2 * at + kVectorBytes, narrow_to_bf16(x[2], x[3]));
    });
#elif defined(PL_ARM)
    each_group(from, count, gate, [&](Index at, Vec(&x)[4]) PL_LAMBDA {
      write_bytes(to + 2 * at, narrow_to_fp16(x[0], x[1]));
      write_bytes(to + 2 * at + kVectorBytes, narrow_to_fp16(x[2], x[3]));
    });
#endif
  }
}

void stage_planes(int dots, const float* from, Index plane, Index channels, Index count, float factor, char* to) {
  const Index words = ceil_div(channels, word_depth(dots));
  const int32_t zero_point = has_signed_inputs(dots) ? 0 : kZeroPoint;
  each_vector(count, [&](Index x, auto access) PL_LAMBDA {
    Words values[4] = {};
    PL_UNROLL
    for (int c = 0; c < 4; ++c) {
      if (c >= channels) continue;
      const Vec value = access.get(from + c * plane + x);
      values[c] = is_int8(dots) ? (Words)(nearest_ints(value * splat(factor)) + zero_point) & 255
                                : rounded_to_halves(dots, value);
    }
    char* pixels = to + 4 * words * x;
    if (word_depth(dots) == 4)
      return write_bytes(pixels, values[0] | values[1] << 8 | values[2] << 16 | values[3] << 24);
    const Words first_pair = values[0] | values[1] << 16, second_pair = values[2] | values[3] << 16;
    if (words == 1) return write_bytes(pixels, first_pair);
    Vec left, right;
    zip(same_bits<Vec>(first_pair), same_bits<Vec>(second_pair), left, right);
    write_bytes(pixels, left);
    write_bytes(pixels + kVectorBytes, right);
  });
}

void convert_values(const Pixels& from, const Pixels& to, Index count) {
  const Index size = item_bytes(to.storage);
  auto write = [&](Index at, const auto& vector) PL_LAMBDA {
    const Index bytes = min((count - at) * size, kVectorBytes);
    if (bytes > 0) write_some<kVectorBytes>(to.data + at * size, reinterpret_cast<const char*>(&vector), bytes);
  };
  if (from.storage == to.storage && to.storage != kFloats) {
    for (Index at = 0; at < count; at += kVectorBytes / size) write(at, read_bytes<Bytes>(from.data + at * size));
    return;
  }
  each_group(from, count, nullptr, [&](Index at, Vec(&x)[4]) PL_LAMBDA {
    if (to.storage == kLevels) write(at, levels_of(x, 1 / to.step));
#if defined(__AVX512F__)
    if (to.storage == kBf16s) write(at, narrow_to_bf16(x[0], x[1])), write(at + 2 * kLanes, narrow_to_bf16(x[2], x[3]));
#endif
    for (int i = 0; to.storage == kFloats && i < 4; ++i) write(at + i * kLanes, x[i]);
  });
}

void activate_stored(const Activation& f, const Image& x, const Image& y, Threads& threads) {
  constexpr Index kStretch = 1024;
  const Index count = x.channels;
  const Finishing finishing{false, nullptr, nullptr, nullptr, nullptr, f, false};
  parallel_range(threads, ceil_div(count, kStretch), kStretch, [&](Index begin, Index end) {
    alignas(64) float values[kStretch + kSparePixels * kGroup];
    const Pixels floats{reinterpret_cast<char*>(values), 0, kFloats, 0};
    for (Index at = begin * kStretch; at < min(end * kStretch, count); at += kStretch) {
      const Index length = min(kStretch, count - at), rows = length / kGroup;
      Pixels out = pixels_of(y, 0, 0).from(0, at);
      out.stride = kGroup * item_bytes(out.storage);
      convert_values(pixels_of(x, 0, 0).from(0, at), floats, length);
      finish_sums(finishing, {values, kGroup, rows, 0, kGroup, nullptr}, out, {});
      finish_sums(finishing, {values + rows * kGroup, kGroup, 1, 0, length % kGroup, nullptr}, out.from(rows), {});
    }
  });
}

void measure_rows(const float* x, Index rows, Index length, Index groups, float* steps) {
  for (Index row = 0; row < rows; ++row, x += length) {
    auto magnitude = [&](Index i, auto access) PL_LAMBDA { return abs(access.get(x + i)); };
    const float peak = fold(length, 0.f, magnitude, [](Vec a, Vec b) PL_LAMBDA { return max(a, b); });
    float& step = steps[row % groups];
    if (row < groups || peak / kTopLevel > step) step = peak / kTopLevel;
  }
  for (Index row = groups; row < rows; ++row) steps[row] = steps[row - groups];
}

}  // namespace pl::PL_ISA
