// From raw sums to a stored result. Four vectors go through together, since that many make one vector of bytes.
#include <cfloat>

#include "narrow.h"

namespace pl::PL_ISA {
namespace {

constexpr int kGroup = 4;

// What is the same for every group of a block.
struct Steps {
  const Finishing& finishing;
  const Sums& sums;
  const Pixels &out, &residual;
  // The function that is left to apply, and whether a scale and a shift follow it.
  int kind;
  bool scales_after;
  // The factor that makes levels, applied before the function or after it, and their bounds.
  float factor_before, factor_after, lowest, highest;
  // The function's own bounds. Those of a relu or an identity are infinite.
  float low, high;
};

float whole_level(float x, const Levels& levels) {
  return first(round(clamp(splat(x * levels.factor), splat(levels.low), splat(levels.high))));
}

Steps steps_of(const Finishing& finishing, const Sums& sums, const Pixels& out, const Pixels& residual) {
  const Activation& f = finishing.activation;
  const Levels& levels = f.levels;
  const bool affine = f.scale != 1 || f.shift != 0 || finishing.post_scale || finishing.post_shift;
  Steps steps{finishing, sums, out, residual, f.kind, affine, 1, 1, levels.low, levels.high, f.low, f.high};
  if (f.kind < kClamp) steps.low = f.kind == kRelu ? 0 : -INFINITY, steps.high = INFINITY;
  if (levels.factor == 0) return steps;
  if (affine || f.kind > kClamp || out.storage != kLevels) {
    steps.scales_after = true, steps.factor_after = levels.factor;
    return steps;
  }
  // Rounding keeps order, so a clamp can as well bound the levels.
  steps.kind = kIdentity, steps.factor_before = levels.factor;
  if (f.kind == kRelu) steps.lowest = whole_level(0, levels);
  if (f.kind == kClamp) steps.lowest = whole_level(f.low, levels), steps.highest = whole_level(f.high, levels);
  return steps;
}

PL_INLINE Vec load_or(const float* values, Index at, float otherwise) {
  return values ? load(values + at) : splat(otherwise);
}

// The commonest cases have a loop of their own, which tests nothing.
enum Case { kAnyCase, kLevelsOfSums, kLevelsOfClamp, kLevelsOfGate, kBf16sOfClamp };

constexpr int kind_of(Case known) {
  return known == kBf16sOfClamp ? kClamp : known == kLevelsOfGate ? kHardGate : kIdentity;
}

// A group is four vectors of one pixel if Across, or else `lanes` channels of four pixels.
template <bool Across, Case Known>
void finish_channels(const Steps& steps, Index channel, Index lanes) {
  constexpr int kColumns = Across ? kGroup : 1, kPixels = kGroup / kColumns;
  constexpr bool kAny = Known == kAnyCase;
  const Finishing& finishing = steps.finishing;
  const Activation& f = finishing.activation;
  const Index at = steps.sums.first_channel + channel;
  Vec scale[kColumns], bias[kColumns], post_scale[kColumns], post_shift[kColumns];
  PL_UNROLL
  for (int c = 0; c < kColumns; ++c) {
    const Vec before = splat(steps.factor_before), after = splat(steps.factor_after);
    const Vec post = load_or(finishing.post_scale, at + c * kLanes, 1);
    scale[c] = load_or(finishing.scale, at + c * kLanes, 1) * before;
    bias[c] = load_or(finishing.bias, at + c * kLanes, 0) * before;
    post_scale[c] = post * splat(f.scale) * after;
    post_shift[c] = fma(post, splat(f.shift), load_or(finishing.post_shift, at + c * kLanes, 0)) * after;
  }
  const Vec a = splat(f.a), b = splat(f.b), low = splat(steps.low), high = splat(steps.high);
  const Vec lowest = splat(steps.lowest), highest = splat(steps.highest), step = splat(f.levels.step);
  Vec ceilings[kGroup] = {highest, highest, highest, highest};
  Bytes floors = Bytes{} + uint8_t(int(steps.lowest) + kZeroPoint);
  if constexpr (Known == kLevelsOfClamp) {
    // The scale and shift that follow the clamp go before it, and it becomes each channel's own bounds on the levels.
    Vec least[kGroup];
    PL_UNROLL
    for (int i = 0; i < kGroup; ++i) {
      const int c = i % kColumns;
      const Vec one_end = fma(max(low, splat(-FLT_MAX)), post_scale[c], post_shift[c]);
      const Vec other_end = fma(min(high, splat(FLT_MAX)), post_scale[c], post_shift[c]);
      least[i] = clamp(min(one_end, other_end), lowest, highest);
      ceilings[i] = clamp(max(one_end, other_end), lowest, highest);
    }
    floors = to_stored_levels(least);
    PL_UNROLL
    for (int c = 0; c < kColumns; ++c)
      scale[c] = scale[c] * post_scale[c], bias[c] = fma(bias[c], post_scale[c], post_shift[c]);
  }
  const int kind = kAny ? steps.kind : kind_of(Known);
  const bool scales_after = kAny ? steps.scales_after : Known == kLevelsOfGate;
  const bool integer_sums = kAny ? finishing.integer_sums : Known != kBf16sOfClamp;
  const bool rounds = kAny && f.levels.factor != 0;
  const int storage = kAny ? steps.out.storage : Known == kBf16sOfClamp ? kBf16s : kLevels;
  const float* row_steps = kAny ? steps.sums.row_steps : nullptr;

  Pixels out = steps.out.from(0, at), residual = steps.residual.from(0, at);
  const bool adds_first = residual.data && !finishing.residual_last, adds_last = kAny && residual.data && !adds_first;
  const Vec before = splat(steps.factor_before), residual_step = splat(residual.step);
  const float* sums = steps.sums.data + channel;
  // From one vector of a group to the next.
  const Index sums_stride = steps.sums.stride, sums_apart = Across ? kLanes : sums_stride;
  const Index out_apart = Across ? kLanes * item_bytes(storage) : out.stride;
  const Index residual_apart = Across ? kLanes * item_bytes(residual.storage) : residual.stride;
  if (Across) lanes = kLanes;

  for (Index left = steps.sums.pixels; left > 0; left -= kPixels) {
    Vec x[kGroup];
    auto each = [&](const auto& body) PL_LAMBDA {
      PL_UNROLL
      for (int i = 0; i < kGroup; ++i) body(x[i], i, i % kColumns);
    };
    auto each_inside = [&](const auto& body) PL_LAMBDA {
      PL_UNROLL
      for (int i = 0; i < kGroup; ++i) {
        if (Across || i < left) body(x[i], i);
      }
    };
    auto add_residual = [&]() PL_LAMBDA {
      if (residual.storage == kLevels) {
        const Vec factor = residual_step * before;
        each_inside([&](Vec& v, int i)
                        PL_LAMBDA { v = fma(load_levels(residual.data + i * residual_apart), factor, v); });
      } else {
        each_inside([&](Vec& v, int i) PL_LAMBDA {
          v = fma(load_stored(residual.data + i * residual_apart, residual.storage, residual_step, lanes), before, v);
        });
      }
      residual.data += kPixels * residual.stride;
    };

    each([&](Vec& v, int i, int) PL_LAMBDA { v = load(sums + i * sums_apart); });
    if (integer_sums) each([&](Vec& v, int, int) PL_LAMBDA { v = to_floats(same_bits<Ints>(v)); });
    if (row_steps) {
      each_inside([&](Vec& v, int i) PL_LAMBDA { v = v * splat(row_steps[i / kColumns]); });
      row_steps += kPixels;
    }
    each([&](Vec& v, int, int c) PL_LAMBDA { v = fma(v, scale[c], bias[c]); });
    if (adds_first) add_residual();
    if (kind == kHardGate) {
      each([&](Vec& v, int, int) PL_LAMBDA { v = formula<kHardGate>(v, a, b, low, high); });
    } else if (kind == kRelu) {
      each([&](Vec& v, int, int) PL_LAMBDA { v = formula<kRelu>(v); });
    } else if (kind == kClamp) {
      each([&](Vec& v, int, int) PL_LAMBDA { v = formula<kClamp>(v, a, b, low, high); });
    } else if (kind == kLeaky) {
      each([&](Vec& v, int, int) PL_LAMBDA { v = formula<kLeaky>(v, a); });
    }
    if (scales_after) each([&](Vec& v, int, int c) PL_LAMBDA { v = fma(v, post_scale[c], post_shift[c]); });

    if (storage == kLevels) {
      // Whatever is too low saturates, and is raised as a byte.
      each([&](Vec& v, int i, int) PL_LAMBDA { v = min(ceilings[i], v); });
      const Bytes bytes = larger_bytes(to_stored_levels(x), floors);
      if (Across) {
        write_bytes(out.data, bytes);
      } else {
        const char* packed = reinterpret_cast<const char*>(&bytes);
        each_inside([&](Vec&, int i)
                        PL_LAMBDA { write_some<kLanes>(out.data + i * out_apart, packed + i * kLanes, lanes); });
      }
    } else {
      if (rounds) each([&](Vec& v, int, int) PL_LAMBDA { v = round(clamp(v, lowest, highest)) * step; });
      if (adds_last) add_residual();
      if (storage == kFloats) {
        each_inside([&](Vec& v, int i) PL_LAMBDA {
          auto* to = reinterpret_cast<float*>(out.data + i * out_apart);
          lanes == kLanes ? store(to, v) : store(to, v, first_lanes(lanes));
        });
      }
#if defined(__AVX512F__)
      if (storage == kBf16s) {
        const Bytes halves[2] = {narrow_to_bf16(x[0], x[1]), narrow_to_bf16(x[2], x[3])};
        const char* packed = reinterpret_cast<const char*>(halves);
        if (Across) {
          write_bytes(out.data, halves[0]);
          write_bytes(out.data + kVectorBytes, halves[1]);
        } else {
          each_inside([&](Vec&, int i) PL_LAMBDA {
            write_some<2 * kLanes>(out.data + i * out_apart, packed + i * 2 * kLanes, 2 * lanes);
          });
        }
      }
#endif
    }
    sums += kPixels * sums_stride, out.data += kPixels * out.stride;
  }
}

template <Case Known>
void finish_block(const Steps& steps) {
  const Index channels = steps.sums.channels;
  Index channel = 0;
  for (; channel + kGroup * kLanes <= channels; channel += kGroup * kLanes)
    finish_channels<true, Known>(steps, channel, kLanes);
  for (; channel < channels; channel += kLanes)
    finish_channels<false, Known>(steps, channel, min(kLanes, channels - channel));
}

// A function that is too long to inline runs on the block as floats, between two passes.
void finish_through_floats(const Finishing& finishing, const Sums& sums, const Pixels& out, const Pixels& residual) {
  constexpr Activation kNothing{kIdentity, 0, 0, 0, 0, 1, 0, {}};
  const Pixels none{};
  const Pixels block{reinterpret_cast<char*>(sums.data - sums.first_channel), sums.stride * 4, kFloats, 0};
  const Finishing linear{finishing.integer_sums, finishing.scale, finishing.bias, nullptr, nullptr, kNothing, false};
  finish_sums(linear, sums, block, finishing.residual_last ? none : residual);

  Activation function = finishing.activation;
  function.scale = 1, function.shift = 0, function.levels = {};
  const bool dense = sums.stride == sums.channels;
  for (Index pixel = 0; pixel < (dense ? 1 : sums.pixels); ++pixel) {
    float* values = sums.data + pixel * sums.stride;
    activate_span(function, values, values, dense ? sums.pixels * sums.channels : sums.channels);
  }

  Finishing rest = finishing;
  rest.integer_sums = false, rest.scale = rest.bias = nullptr, rest.activation.kind = kIdentity;
  Sums activated = sums;
  activated.row_steps = nullptr;
  finish_sums(rest, activated, out, finishing.residual_last ? residual : none);
}

}  // namespace

void finish_sums(const Finishing& finishing, const Sums& sums, const Pixels& out, const Pixels& residual) {
  if (finishing.activation.kind > kLeaky) return finish_through_floats(finishing, sums, out, residual);
  const Steps steps = steps_of(finishing, sums, out, residual);
  if (finishing.integer_sums && out.storage == kLevels && !sums.row_steps) {
    if (steps.kind == kIdentity && !steps.scales_after) return finish_block<kLevelsOfSums>(steps);
    if (steps.kind <= kClamp && !residual.data) return finish_block<kLevelsOfClamp>(steps);
    if (steps.kind == kHardGate) return finish_block<kLevelsOfGate>(steps);
  }
  if constexpr (kHasBf16) {
    // Not a relu, which makes 0 of a NaN.
    const bool is_clamp = steps.kind == kIdentity || steps.kind == kClamp;
    const bool is_plain = !finishing.integer_sums && !steps.scales_after && !sums.row_steps;
    const bool adds_last = residual.data && finishing.residual_last;
    if (out.storage == kBf16s && is_clamp && is_plain && !adds_last) return finish_block<kBf16sOfClamp>(steps);
  }
  finish_block<kAnyCase>(steps);
}

}  // namespace pl::PL_ISA
