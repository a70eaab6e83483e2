// What the int8 and bf16 kernels share.
//
// Each makes a small block of raw sums, which `finish_sums` takes through the epilogue to the result's storage. So the
// tiles know nothing of activations, and one epilogue serves every way of multiplying.
#pragma once

#include "../epilogue.h"
#include "lanes.h"

namespace pl::PL_ISA {

constexpr bool is_int8(int dots) { return dots >= kInt8Weights; }
constexpr bool on_tiles(int dots) { return dots == kBf16Tiles || dots == kInt8Tiles; }
constexpr bool has_float_inputs(int dots) { return dots == kBf16Weights || dots == kInt8Weights; }
constexpr bool has_integer_sums(int dots) { return dots > kInt8Weights; }
constexpr bool has_signed_inputs(int dots) { return dots == kInt8Dots && kSignedQuads; }

// As in dots.h: the values in a word, and the bytes that a word of the input or of the weights takes.
constexpr Index word_depth(int dots) { return is_int8(dots) && dots != kInt8Pairs ? 4 : 2; }
constexpr Index input_word_bytes(int dots) { return has_float_inputs(dots) ? 4 * word_depth(dots) : 4; }
constexpr Index weight_word_bytes(int dots) { return dots == kInt8Pairs ? 2 : 4; }

// What `dots` reads without converting it, if anything.
constexpr bool reads_in_place(int dots, int storage) {
  if (dots == kInt8Pairs || dots == kFp16Dots || has_signed_inputs(dots)) return false;
  return storage == (has_float_inputs(dots) ? kFloats : is_int8(dots) ? kLevels : kBf16s);
}

// The word of an input that is all zero.
constexpr uint32_t zero_word(int dots) {
  return !has_integer_sums(dots) || has_signed_inputs(dots) ? 0 : dots == kInt8Pairs ? 0x00800080 : 0x80808080;
}

// Sums start here, which undoes the zero point of the inputs. `total` is the sum of a channel's weights.
constexpr int32_t first_sum(int dots, int32_t total) { return zero_word(dots) ? -kZeroPoint * total : 0; }

// Pixels, or the rows of a matrix, `stride` bytes apart. `data` may be null.
struct Pixels {
  char* data;
  Index stride;
  int storage;
  float step;

  PL_INLINE Pixels from(Index pixel, Index channel = 0) const {
    return {data ? data + pixel * stride + channel * item_bytes(storage) : nullptr, stride, storage, step};
  }
};

PL_INLINE Pixels pixels_of(const Image& image, Index n, Index y) {
  const Index size = item_bytes(image.storage), at = n * image.batch + (image.ring ? y % image.ring : y) * image.row;
  char* data = image.data ? reinterpret_cast<char*>(image.data) + at * size : nullptr;
  return {data, image.pixel * size, image.storage, image.step};
}

PL_INLINE Vec load_levels(const char* p) { return to_floats(widen_bytes(p) - kZeroPoint); }

// The first `lanes` values at p. The other lanes hold anything: narrow storage has kNarrowSlack bytes after it.
PL_INLINE Vec load_stored(const char* p, int storage, Vec step, Index lanes) {
  if (storage == kLevels) return load_levels(p) * step;
#if defined(__AVX512F__)
  if (storage == kBf16s) return widen_bf16(p);
#endif
  const auto* floats = reinterpret_cast<const float*>(p);
  return lanes >= kLanes ? load(floats) : load(floats, first_lanes(lanes));
}

// Four vectors of at most 127, rounded and stored as kLevels.
PL_INLINE Bytes to_stored_levels(const Vec (&x)[4]) {
  return narrow_to_bytes(nearest_ints(x[0]), nearest_ints(x[1]), nearest_ints(x[2]), nearest_ints(x[3])) ^ kZeroPoint;
}

PL_INLINE Bytes larger_bytes(Bytes a, Bytes b) { return a > b ? a : b; }

// Staging and filling write whole vectors, so up to this many bytes too far.
constexpr Index kStagingSlack = 4 * kVectorBytes;

// Converts `count` values to the words that `dots` multiplies, padding the last word. For int8, floats are first
// multiplied by `factor`. For the rest they are multiplied by `gate`, unless it is null.
void stage_values(int dots, const Pixels& from, Index count, float factor, const float* gate, char* to);
// The same for `count` pixels of up to 4 planes of floats, which are `plane` floats apart.
void stage_planes(int dots, const float* from, Index plane, Index channels, Index count, float factor, char* to);
// From any storage to any other. It writes `count` values exactly.
void convert_values(const Pixels& from, const Pixels& to, Index count);

PL_INLINE void fill_words(char* to, Index bytes, uint32_t word) {
  for (Index at = 0; at < bytes; at += kVectorBytes) {
    PL_OPAQUE(to);
    write_bytes(to + at, Words{} + word);
  }
}

PL_INLINE void copy_vectors(const char* from, char* to, Index bytes) {
  for (Index at = 0; at < bytes; at += kVectorBytes) {
    PL_OPAQUE(to);
    write_bytes(to + at, read_bytes<Bytes>(from + at));
  }
}

// levels(post_scale * f(sum * scale * row_step + bias) + post_shift), with the residual before f or last of all.
// The vectors have a value for each channel, and are padded. Any of them may be null.
struct Finishing {
  bool integer_sums;
  const float *scale, *bias, *post_scale, *post_shift;
  Activation activation;
  bool residual_last;
};

inline Finishing finishing_of(const Conv& conv, const float* scale) {
  const Epilogue& epilogue = conv.epilogue;
  return {has_integer_sums(conv.dots), scale, epilogue.bias, conv.post_scale, conv.post_shift, epilogue.activation,
          epilogue.residual_last};
}

// Raw sums of `pixels` by `channels`, from `first_channel` on. It may be overwritten, and read kSparePixels too far.
struct Sums {
  float* data;
  Index stride, pixels, first_channel, channels;
  const float* row_steps;  // null, or a factor for each pixel
};
constexpr Index kSparePixels = 3;

// `out` and `residual` are at channel 0 of the first pixel. They may be the same.
void finish_sums(const Finishing&, const Sums&, const Pixels& out, const Pixels& residual);

// A dense product makes the sums of a band of this many vectors of channels at a time.
constexpr int kBandVectors = 4;
constexpr Index kBand = kBandVectors * kLanes;
constexpr Index kMostTileRows = 8;

// Each row of the input is in segments, which are at the same offsets from every row's address. The addresses after
// the last row's repeat it, to fill a tile.
struct Operands {
  const char* const* rows;
  const Index* offsets;
  Index segments, segment_words;
  // Each vector of channels has all its words together.
  const char* weights;
  Index vector_bytes;
  const int32_t* first_sums;
  bool fetches_next_band;
  float* sums;  // rows of kBand
};

void multiply_band(int dots, const Operands&, Index rows, int vectors);
// On ARM, for narrow inputs.
void multiply_band_by_lanes(int dots, const Operands&, Index rows, int vectors);

// For 17 to 24 channels on 16 lanes, which `TwoWords` makes three whole vectors. A word of `Operands` is then two.
constexpr int kSplitVectors = 3;
constexpr bool splits_channels(Index channels) {
  return kLanes == 16 && ceil_div(2 * channels, kLanes) == kSplitVectors;
}
void multiply_split_band(int dots, const Operands&, Index rows);

// AMX takes one segment of whole tiles, in rows that lie evenly, and works on whole tiles of rows.
constexpr Index kTileSide = 16;
void begin_tiles();
void multiply_band_on_tiles(int dots, const Operands&, Index row_bytes, Index rows, int vectors);
void end_tiles();

bool plan_narrow_dense(Conv&);
void pack_narrow_dense(const Conv&, const MatrixSource&, float* packed);
void narrow_dense_rows(const Conv&, const Image& in, const Image& out, const Strip&, float* scratch);

bool plan_narrow_depthwise(Conv&);
void pack_narrow_depthwise(const Conv&, const float* filter, const float* scale, float* packed);
void narrow_depthwise_rows(const Conv&, const Image& in, const Image& out, const Strip&, float* scratch);

// The 16 bits that `dots` multiplies in place of a float, in the low half of each lane.
PL_INLINE Words rounded_to_halves([[maybe_unused]] int dots, Vec x) {
#if defined(PL_ARM)
  if (dots == kFp16Dots) return rounded_to_fp16(x);
#endif
  return rounded_to_bf16(same_bits<Words>(x));
}

// A weight as `dots` keeps it. An int8 weight is already whole, and its scale is applied to the sums.
PL_INLINE int32_t narrow_weight(int dots, float value, float scale) {
  if (kMultipliesByLane && dots == kFp16Dots) return int32_t(rounded_to_halves(dots, splat(value * scale))[0]);
  return is_int8(dots) ? int32_t(value) : int32_t(rounded_to_bf16(same_bits<uint32_t>(value * scale)));
}

// Beyond this, only a wild attribute is asking for scratch.
constexpr double kMostScratchBytes = 1 << 28;

constexpr Index floats_for(Index bytes) { return round_up(bytes, 4 * kLine) / 4; }

}  // namespace pl::PL_ISA
