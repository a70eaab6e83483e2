// Whether a convolution runs on narrow values.
#include "narrow.h"

namespace pl::PL_ISA {
namespace {

void narrow_conv_rows(const Stage& stage, const Image& in, const Image& out, const Strip& strip, float* scratch) {
  const auto& conv = static_cast<const Conv&>(stage);
  (conv.method == kDepthwise ? narrow_depthwise_rows : narrow_dense_rows)(conv, in, out, strip, scratch);
}

// bf16 and fp16 have to pay for converting their input, and for finishing their sums in a second pass.
bool halves_pay(const Conv& conv) {
  constexpr Index kLeastDepth = 32, kLeastDepthwiseChannels = 64;
  // The float kernel skips the rows of padding, which are many in a low image.
  if (conv.method == kDepthwise) return conv.in.height > conv.y.kernel && conv.in.channels >= kLeastDepthwiseChannels;
  return conv.out.channels > kLanes && conv.y.kernel * conv.x.kernel * conv.in.channels >= kLeastDepth;
}

// `floats` is how it would run otherwise.
bool pays(const Conv& narrow, const Conv& floats) {
  const Index float_bytes = narrow.y.kernel * narrow.x.kernel * narrow.in.channels * narrow.out.channels * 4;
  // Widening costs a little, so it is for weights that do not stay in cache, or are read for few pixels.
  const bool few_pixels = narrow.out.height && narrow.out.height * narrow.out.width <= kMostTileRows;
  if (has_float_inputs(narrow.dots) && float_bytes < l2_bytes() / 2 && !few_pixels) return false;
  const bool multiplies_halves = !is_int8(narrow.dots) && !has_float_inputs(narrow.dots);
  if (multiplies_halves && !halves_pay(narrow)) return false;
  if (narrow.method == kDepthwise) return true;
  // The float kernels have a way with very few channels.
  if (narrow.out.channels <= kLanes / 4) return false;
  // Only Winograd's methods multiply less.
  const bool has_rival = floats.method != narrow.method && narrow.y.kernel * narrow.x.kernel > 1;
  return !has_rival || narrow.work_per_pixel < floats.work_per_pixel;
}

}  // namespace

void choose_narrow(Conv& conv, int dots, bool insists) {
  conv.dots = kFloatDots;
  if (dots == kFloatDots || (conv.groups > 1 && conv.method != kDepthwise)) return;
  if (conv.method == kPlanar && has_float_inputs(dots)) return;
  Conv narrow = conv;
  narrow.dots = dots, narrow.kernel = narrow_conv_rows;
  narrow.paired = false, narrow.packing = 0;
  if (conv.method != kDepthwise && conv.method != kPlanar) narrow.method = kGathered;
  // AMX has nothing for one channel at a time.
  if (conv.method == kDepthwise && on_tiles(dots)) narrow.dots = is_int8(dots) ? kInt8Dots : kBf16Dots;
  const bool is_possible = conv.method == kDepthwise ? plan_narrow_depthwise(narrow) : plan_narrow_dense(narrow);
  if (is_possible && (insists || pays(narrow, conv))) conv = narrow;
}

void pack_narrow(const Conv& conv, const MatrixSource& source, float* packed) {
  if (conv.method == kDepthwise) return pack_narrow_depthwise(conv, source.data, source.column_scale, packed);
  pack_narrow_dense(conv, source, packed);
}

}  // namespace pl::PL_ISA
