// Convolution: the choice of method, filter packing, and the methods that are one GEMM.
#include "conv.h"

#include "paired.h"

namespace pl::PL_ISA {
namespace {

constexpr Index kMaxPlanarChannels = 4;

Index taps_of(const Conv& conv) { return conv.y.kernel * conv.x.kernel; }
Index depth_of(const Conv& conv) { return taps_of(conv) * conv.in.channels / conv.groups; }
Index padded_width(const Conv& conv) {
  return (conv.out.width - 1) * conv.x.stride + (conv.x.kernel - 1) * conv.x.dilation + 1;
}
// Of one group's packed filter.
Index matrix_size(const Conv& conv) {
  return (conv.paired ? paired_size : packed_size)(depth_of(conv), conv.out.channels / conv.groups);
}
// What a paired product takes at the start of the scratch. A phase of a transposed convolution has a height of 0.
Index pairing_scratch(const Conv& conv) {
  const Index pixels = max(conv.out.height, 1) * conv.out.width;
  return conv.paired ? paired_scratch(pixels, depth_of(conv), conv.out.channels / conv.groups) : 0;
}
bool is_plain(const Window& w, Index kernel) {
  return w.kernel == kernel && w.stride == 1 && (kernel == 1 || w.dilation == 1);
}
// But for any rows of padding below.
bool is_pointwise(const Conv& conv) {
  return is_plain(conv.y, 1) && is_plain(conv.x, 1) && conv.y.pad == 0 && conv.x.pad == 0 &&
         conv.out.width == conv.in.width;
}

bool winograd_is_allowed(const Conv& conv) {
  return conv.groups == 1 && !conv.input_gate && !conv.saves_memory;
}

// The patches of output pixels that start at row `first_row`, for one group.
struct Patches : RowSource {
  const Conv& conv;
  const Image& in;
  Index image, first_row, width, first_channel, channels;
  const float* gate;
};

// Copies values [begin, end) of one kernel row, whose taps in `inside` are within the image.
PL_INLINE void gather_kernel_row(const Patches& p, const float* start, Range inside, Index begin, Index end,
                                 float* to) {
  const Index channels = p.channels, tap_stride = p.conv.x.dilation * p.in.pixel;
  const Index low = clamp(inside.begin * channels, begin, end), high = clamp(inside.end * channels, low, end);
  to -= begin;
  zero_floats(to + begin, low - begin);
  if (tap_stride == channels && !p.gate) {
    copy_floats(start + low, to + low, high - low);
  } else {
    Index tap = inside.begin;
    for (Index at = low; at < high; ++tap) {
      const Index channel = at - tap * channels, count = min(channels - channel, high - at);
      if (count <= 0) continue;
      const float* from = start + tap * tap_stride + channel;
      if (p.gate) {
        each_vector(count, [&](Index i, auto access) PL_LAMBDA {
          access.put(to + at + i, access.get(from + i) * access.get(p.gate + channel + i));
        });
      } else {
        copy_floats(from, to + at, count);
      }
      at += count;
    }
  }
  zero_floats(to + high, end - high);
}

void gather_patches(const RowSource& source, Range pixels, Range depth, float* block, Index stride) {
  const auto& p = static_cast<const Patches&>(source);
  const Window &wy = p.conv.y, &wx = p.conv.x;
  const Index span = wx.kernel * p.channels;
  for (Index pixel = pixels.begin; pixel < pixels.end;) {
    const Index y = p.first_row + pixel / p.width, first_x = pixel % p.width;
    const Index count = min(p.width - first_x, pixels.end - pixel);
    for (Index ky = depth.begin / span; ky * span < depth.end; ++ky) {
      const Index begin = max(depth.begin - ky * span, 0), end = min(depth.end - ky * span, span);
      const Index input_y = y * wy.stride - wy.pad + ky * wy.dilation;
      const bool row_inside = input_y >= 0 && input_y < p.in.height;
      const float* row = row_of(p.in, p.image, row_inside ? input_y : 0) + p.first_channel;
      float* to = block + (pixel - pixels.begin) * stride + ky * span + begin - depth.begin;
      for (Index x = first_x; x < first_x + count; ++x, to += stride) {
        const Range inside = row_inside ? taps_inside(wx, x, p.in.width) : Range{0, 0};
        gather_kernel_row(p, row + (x * wx.stride - wx.pad) * p.in.pixel, inside, begin, end, to);
      }
    }
    pixel += count;
  }
}

// The same for a 1x1 convolution whose pixels lie evenly, where only the gate calls for a copy.
void gate_pixels(const RowSource& source, Range pixels, Range depth, float* block, Index stride) {
  const auto& p = static_cast<const Patches&>(source);
  const Index pixel = p.in.pixel;
  const float* from = row_of(p.in, p.image, p.first_row) + pixels.begin * pixel + p.first_channel + depth.begin;
  const float* gate = p.gate + depth.begin;
  for (Index i = pixels.begin; i < pixels.end; ++i, from += pixel, block += stride) {
    each_vector(depth.end - depth.begin,
                [&](Index c, auto access) PL_LAMBDA { store(block + c, access.get(from + c) * access.get(gate + c)); });
  }
}

// Where the weights are fewer than the inputs, the gate is applied to them instead.
void gate_weights(const float* packed, Index k, Index n, Range range, const float* gate, float* gated) {
  const Panels panels(n);
  for (Index p = range.begin; p < range.end; ++p) {
    const Index width = panels.vectors(p) * kLanes;
    for (Index row = 0, at = panels.begin(p) * k; row < k; ++row) {
      for (const Index end = at + width; at < end; at += kLanes)
        store(gated + at, load(packed + at) * splat(gate[row]));
    }
  }
}

// How many rows from `y` lie at one pixel stride.
Index even_rows(const Image& image, Index y, Index limit) {
  if (image.row != image.width * image.pixel) return 1;
  return image.ring ? min(limit, image.ring - y % image.ring) : limit;
}

void gathered_rows(const Conv& conv, const Image& in, const Image& out, const Strip& strip, float* scratch) {
  const Index channels = in.channels / conv.groups, n = out.channels / conv.groups, k = depth_of(conv);
  const bool pointwise = is_pointwise(conv) && strip.end <= in.height;
  const Range groups = conv.groups == 1 ? Range{0, 1} : share(conv.groups, strip.part, strip.parts);
  const Range panels = conv.groups == 1 ? share(Panels(n).count, strip.part, strip.parts) : Range{0, Panels(n).count};
  const bool gates_weights = conv.input_gate && pointwise && conv.groups == 1 && !conv.paired &&
                             packed_size(k, n) <= min(kGatherFloats, (strip.end - strip.begin) * out.width * k);
  if (gates_weights) gate_weights(conv.weights, k, n, panels, conv.input_gate + strip.image * k, scratch);
  const float* weights = gates_weights ? scratch : conv.weights;
  for (Index y = strip.begin, rows; y < strip.end; y += rows) {
    rows = even_rows(out, y, strip.end - y);
    if (pointwise) rows = even_rows(in, y, rows);
    const float* residual = residual_row(conv, strip.image, y);
    for (Index group = groups.begin; group < groups.end; ++group) {
      Gemm g{rows * out.width,
             n,
             k,
             nullptr,
             in.pixel,
             weights + group * matrix_size(conv),
             row_of(out, strip.image, y) + group * n,
             out.pixel,
             residual ? residual + group * n : nullptr,
             conv.residual.pixel,
             conv.epilogue,
             conv.paired,
             scratch};
      if (g.epilogue.bias) g.epilogue.bias += group * n;
      if (pointwise && (gates_weights || !conv.input_gate)) {
        g.a = row_of(in, strip.image, y) + group * channels;
        gemm_panels(g, panels);
      } else {
        const float* gate = conv.input_gate ? conv.input_gate + strip.image * in.channels + group * channels : nullptr;
        const Patches patches{{pointwise ? gate_pixels : gather_patches, scratch + pairing_scratch(conv)},
                              conv,
                              in,
                              strip.image,
                              y,
                              out.width,
                              group * channels,
                              channels,
                              gate};
        gemm_panels(g, panels, &patches);
      }
    }
  }
}

// For the first layer of a network: few channels, read from their planes. Only the rows in use are copied, to pad them.
void planar_rows(const Conv& conv, const Image& in, const Image& out, const Strip& strip, float* scratch) {
  const Index k = depth_of(conv), width = padded_width(conv), stride = round_up(width, kLine) | kLine;
  const Index left = min(conv.x.pad, width), copied = min(in.width, width - left);
  const Index slots = (conv.y.kernel - 1) * conv.y.dilation + 1;
  auto* offsets = reinterpret_cast<int32_t*>(scratch);
  float* padded = scratch + round_up(k, kLine);
  for (Index row = 0; row < slots * in.channels; ++row) {
    zero_floats(padded + row * stride, left);
    zero_floats(padded + row * stride + left + copied, width - left - copied);
  }

  const Panels panels(out.channels);
  const Range range = share(panels.count, strip.part, strip.parts);
  Tile t{};
  t.a = padded;
  t.lda = conv.x.stride;
  t.offsets = offsets;
  t.k = k;
  t.ldc = out.pixel;
  t.ldr = conv.residual.pixel;
  t.activation = &conv.epilogue.activation;
  t.activation_kind = register_kind(conv.epilogue.activation);
  // Rows are numbered from the top of the padding, and row r is kept in slot r % slots.
  Index next_row = 0;
  for (Index y = strip.begin; y < strip.end; ++y) {
    const Index top = y * conv.y.stride;
    for (next_row = max(next_row, top); next_row < top + slots; ++next_row) {
      const Index input_y = next_row - conv.y.pad;
      for (Index c = 0; c < in.channels; ++c) {
        float* to = padded + (next_row % slots * in.channels + c) * stride + left;
        if (input_y >= 0 && input_y < in.height) {
          copy_floats(row_of(in, strip.image, input_y) + c * in.channel, to, copied);
        } else {
          zero_floats(to, copied);
        }
      }
    }
    int32_t* offset = offsets;
    for (Index ky = 0; ky < conv.y.kernel; ++ky) {
      const Index slot = (top + ky * conv.y.dilation) % slots;
      for (Index kx = 0; kx < conv.x.kernel; ++kx) {
        for (Index c = 0; c < in.channels; ++c)
          *offset++ = int32_t((slot * in.channels + c) * stride + kx * conv.x.dilation);
      }
    }
    const float* residuals = residual_row(conv, strip.image, y);
    for (Index p = range.begin; p < range.end; ++p) {
      const Index column = panels.begin(p);
      const float* residual = residuals ? residuals + column : nullptr;
      t.b = conv.weights + column * k;
      t.c = row_of(out, strip.image, y) + column;
      t.last_lanes = panels.width(p) - (panels.vectors(p) - 1) * kLanes;
      t.bias = conv.epilogue.bias ? conv.epilogue.bias + column : nullptr;
      t.residual = conv.epilogue.residual_last ? nullptr : residual;
      multiply_planar_rows(t, out.width, panels.vectors(p));
      finish_rows(conv.epilogue, t.c, out.pixel, out.width, panels.width(p), residual, t.ldr);
    }
  }
}

}  // namespace

// Sets the method and what the scheduler needs to know of it. Unless the method is kPlanar, the input must be made
// channels last.
void choose_conv(Conv& conv) {
  const Index n = conv.out.channels / conv.groups;
  conv.row_multiple = 1;
  // A lone pixel, as in a squeeze-excite gate, only waits for its weights.
  const bool may_pair = conv.paired && conv.out.height * conv.out.width != 1;
  conv.paired = false;
  conv.packing = 0;
  conv.max_parts = conv.groups > 1 ? conv.groups : Panels(n).count;
  conv.work_per_pixel = depth_of(conv) * round_up(n, kLanes) * conv.groups;
  const Index plane_floats =
      ((conv.y.kernel - 1) * conv.y.dilation + 1) * conv.in.channels * (padded_width(conv) + 2 * kLine);
  if (conv.groups > 1 && conv.groups == conv.in.channels && n == 1 && !conv.input_gate) {
    conv.method = kDepthwise;
    conv.max_parts = ceil_div(conv.out.channels, kLine);
    conv.work_per_pixel = 2 * taps_of(conv) * conv.out.channels;
    conv.scratch = 0;
  } else if (conv.in.pixel == 1 && conv.in.channels <= kMaxPlanarChannels && conv.groups == 1 && conv.x.stride <= 2 &&
             conv.x.pad >= 0 && !conv.input_gate && plane_floats < (Index(1) << 24)) {
    conv.method = kPlanar;
    conv.scratch = round_up(depth_of(conv), kLine) + plane_floats;
  } else if (!winograd_is_allowed(conv) || !choose_winograd(conv, may_pair)) {
    conv.method = kGathered;
    const bool pointwise = is_pointwise(conv) && conv.out.height == conv.in.height;
    conv.scratch = pointwise && !conv.input_gate ? 0 : kGatherFloats;
    conv.paired = may_pair && pairing_pays(depth_of(conv), n);
    if (conv.paired) {
      conv.packing = 1;
      conv.scratch = pairing_scratch(conv) + (conv.scratch ? kRowGroup * (kMaxDepth + kLine) : 0);
      conv.work_per_pixel = Index(conv.work_per_pixel * kPairedCost);
    }
  }
  conv.weight_bytes = packed_filter_size(conv) * sizeof(float);
}

Index packed_filter_size(const Conv& conv) {
  if (conv.method == kDepthwise) return packed_size(taps_of(conv), conv.out.channels);
  if (conv.method == kWinograd) return winograd_filter_size(conv);
  return conv.groups * matrix_size(conv);
}

void pack_filter(const Conv& conv, const float* oihw, const float* scale, float* packed) {
  const Index taps = taps_of(conv), n = conv.out.channels / conv.groups, k = depth_of(conv);
  if (conv.method == kWinograd) return pack_winograd(conv, oihw, scale, packed);
  if (conv.method == kDepthwise) {
    // For each vector of channels, a vector for each tap.
    for (Index c = 0; c < conv.out.channels; c += kLanes) {
      const Index lanes = min(kLanes, conv.out.channels - c);
      pack_matrix({oihw + c * taps, 1, taps, lanes, 0, 1, taps, scale ? scale + c : nullptr}, packed + c * taps);
    }
    return;
  }
  for (Index group = 0; group < conv.groups; ++group) {
    const MatrixSource source{oihw + group * n * k, taps, k / taps, n, 1, taps, k, scale ? scale + group * n : nullptr};
    (conv.paired ? pack_paired : pack_matrix)(source, packed + group * matrix_size(conv));
  }
}

void conv_rows(const Stage& stage, const Image& in, const Image& out, const Strip& strip, float* scratch) {
  const auto& conv = static_cast<const Conv&>(stage);
  switch (conv.method) {
    case kGathered:
      return gathered_rows(conv, in, out, strip, scratch);
    case kPlanar:
      return planar_rows(conv, in, out, strip, scratch);
    case kWinograd:
      return winograd_rows(conv, in, out, strip, scratch);
    case kDepthwise:
      return depthwise_rows(conv, in, out, strip);
  }
}

void transposed_conv_rows(const Stage& stage, const Image& in, const Image& out, const Strip& strip, float* scratch) {
  const auto& conv = static_cast<const TransposedConv&>(stage);
  const Window &wy = conv.transposed_y, &wx = conv.transposed_x;
  const Index x_phases = conv.merged ? 1 : wx.stride;
  for (Index y = strip.begin; y < strip.end; ++y) {
    const Index row = (y + wy.pad) / wy.stride;
    for (Index x_phase = 0; x_phase < x_phases; ++x_phase) {
      const Conv& phase = conv.phases[(y + wy.pad) % wy.stride * x_phases + x_phase];
      if (phase.out.width == 0) continue;
      // Every row of this view is output row y.
      Image view = phase.out;
      view.data = row_of(out, strip.image, y) + ((x_phase - wx.pad) % wx.stride + wx.stride) % wx.stride * out.pixel;
      view.pixel = wx.stride * out.pixel;
      view.batch = view.row = view.ring = 0;
      phase.kernel(phase, in, view, {strip.image, row, row + 1, strip.part, strip.parts}, scratch);
    }
  }
}

}  // namespace pl::PL_ISA
