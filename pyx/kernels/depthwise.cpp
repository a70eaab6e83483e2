// Depthwise convolution. A tile is a few neighbouring pixels of one vector of channels, so that each loaded input
// serves every tap that overlaps it.
#include "conv.h"

namespace pl::PL_ISA {
namespace {

constexpr Index kMaxRowsAtOnce = 16;

// One output row, from the kernel rows that are inside the image. Pointers are at channel 0 of pixel 0.
struct Row {
  const Conv& conv;
  const float* inputs[kMaxRowsAtOnce];
  Index input_count, in_pixel, in_width;
  const float* weights;
  float* out;
  Index out_pixel;
  const float* residual;
  const float* bias;
  bool accumulate;
  int activation_kind;
  const float* upcoming;  // null, or an input row that is not yet in cache
};

// Kernel 0 stands for any window, at the cost of a load for each multiplication.
// An Edge tile may reach past either end of the input, and has `count` outputs.
template <int Kernel, int Stride, int Width, bool Edge, class Access>
PL_INLINE void tile(const Row& r, Index x, Index count, Index c, Access access) {
  const Window& window = r.conv.x;
  const Index kernel = Kernel ? Kernel : window.kernel, pixel = r.in_pixel;
  const Index start = x * window.stride - window.pad;
  const float* weights = r.weights + c * kernel * r.conv.y.kernel;
  Vec sums[Width];
  const Vec bias = r.bias ? load(r.bias + c) : splat(0);
  PL_UNROLL
  for (int i = 0; i < Width; ++i) sums[i] = bias;

  constexpr int kSpan = (Width - 1) * Stride + Kernel;
  const uint32_t inside = Edge ? (1u << clamp(r.in_width - start, 0, kSpan)) - (1u << clamp(-start, 0, kSpan)) : 0;
  for (Index ky = 0; ky < r.input_count; ++ky, weights += kernel * kLanes) {
    const float* input = r.inputs[ky] + start * pixel + c;
    if constexpr (Kernel > 0) {
      Vec taps[Kernel];
      PL_UNROLL
      for (int kx = 0; kx < Kernel; ++kx) taps[kx] = load(weights + kx * kLanes);
      PL_UNROLL
      for (int j = 0; j < kSpan; ++j) {
        if (!Edge || inside >> j & 1) {
          Vec value = access.get(input);
          PL_IN_REGISTER(value);
          PL_UNROLL
          for (int kx = 0; kx < Kernel; ++kx) {
            const int i = (j - kx) / Stride;
            if (j >= kx && (j - kx) % Stride == 0 && i < Width) accumulate(sums[i], value, taps[kx]);
          }
        }
        input += pixel;
        PL_OPAQUE(input);
      }
    } else {
      for (Index kx = 0; kx < kernel; ++kx) {
        const Vec tap = load(weights + kx * kLanes);
        PL_UNROLL
        for (int i = 0; i < Width; ++i) {
          const Index j = i * window.stride + kx * window.dilation;
          if (std::size_t(start + j) < std::size_t(r.in_width))
            sums[i] = fma(access.get(input + j * pixel), tap, sums[i]);
        }
      }
    }
  }

  if (r.upcoming) {
    const float* upcoming = r.upcoming + x * Stride * pixel + c;
    PL_UNROLL
    for (int i = 0; i < Width * Stride; ++i) prefetch(upcoming + i * pixel);
  }

  auto each_output = [&](auto* p, Index stride, const auto& body) PL_LAMBDA {
    p += x * stride + c;
    PL_UNROLL
    for (int i = 0; i < Width; ++i) {
      if (!Edge || i < count) body(sums[i], p);
      p += stride;
      PL_OPAQUE(p);
    }
  };
  auto add = [&](Vec& sum, const float* p) PL_LAMBDA { sum = sum + access.get(p); };
  if (Kernel == 0 && r.accumulate) each_output(r.out, r.out_pixel, add);
  if (r.residual) each_output(r.residual, r.conv.residual.pixel, add);
  activate_registers(r.activation_kind, r.conv.epilogue.activation, sums);
  each_output(r.out, r.out_pixel, [&](Vec& sum, float* p) PL_LAMBDA { access.put(p, sum); });
}

template <int Kernel, int Stride, int Width>
void row(const Row& r, Index width, Range channels) {
  for (Index x = 0; x < width; x += Width) {
    const Index count = min(Width, width - x), start = x * Stride - r.conv.x.pad;
    const bool edge = Kernel == 0 || count < Width || start < 0 || start + (Width - 1) * Stride + Kernel > r.in_width;
    Index c = channels.begin;
    if (!edge) {
      for (; c + kLanes <= channels.end; c += kLanes) tile<Kernel, Stride, Width, false>(r, x, count, c, Whole{});
    } else if (kLanes != 16) {
      for (; c + kLanes <= channels.end; c += kLanes) tile<Kernel, Stride, Width, true>(r, x, count, c, Whole{});
    }
    for (; c < channels.end; c += kLanes) {
      tile<Kernel, Stride, Width, true>(r, x, count, c, Partial(min(kLanes, channels.end - c)));
    }
  }
}

using RowKernel = void (*)(const Row&, Index, Range);

template <int Kernel, int Stride>
RowKernel with_best_width(Index width) {
  // Image classifiers have widths that are multiples of 7.
  return round_up(width, 7) < round_up(width, 8) && (width % 7 == 0 || width < 28) ? row<Kernel, Stride, 7>
                                                                                   : row<Kernel, Stride, 8>;
}

RowKernel choose_kernel(const Conv& conv, Index width) {
  const Window& x = conv.x;
  if (x.dilation == 1 && x.stride <= 2 && conv.y.kernel <= kMaxRowsAtOnce) {
    if (x.kernel == 3) return x.stride == 1 ? with_best_width<3, 1>(width) : with_best_width<3, 2>(width);
    if (x.kernel == 5) return x.stride == 1 ? with_best_width<5, 1>(width) : with_best_width<5, 2>(width);
    if (x.kernel == 7 && x.stride == 1) return with_best_width<7, 1>(width);
  }
  return row<0, 1, 8>;
}

}  // namespace

void depthwise_rows(const Conv& conv, const Image& in, const Image& out, const Strip& strip) {
  const Range lines = share(ceil_div(out.channels, kLine), strip.part, strip.parts);
  const Range channels{lines.begin * kLine, min(lines.end * kLine, out.channels)};
  if (channels.begin >= channels.end) return;
  const RowKernel kernel = choose_kernel(conv, out.width);
  const Epilogue& epilogue = conv.epilogue;
  Row r{conv, {}, 0, in.pixel, in.width, nullptr, nullptr, out.pixel, nullptr, nullptr, false, kIdentity, nullptr};
  const bool fetches = !in.ring && in.height * in.row * Index(sizeof(float)) > l2_bytes();
  for (Index y = strip.begin; y < strip.end; ++y) {
    const Range taps = taps_inside(conv.y, y, in.height);
    const float* residual = residual_row(conv, strip.image, y);
    r.out = row_of(out, strip.image, y);
    if (fetches)
      r.upcoming =
          row_of(in, strip.image, (y + 1) * conv.y.stride - conv.y.pad + (conv.y.kernel - 1) * conv.y.dilation);
    Index ky = taps.begin;
    do {
      r.accumulate = ky > taps.begin;
      r.bias = r.accumulate ? nullptr : epilogue.bias;
      r.weights = conv.weights + ky * conv.x.kernel * kLanes;
      for (r.input_count = 0; r.input_count < kMaxRowsAtOnce && ky < taps.end; ++ky) {
        r.inputs[r.input_count++] = row_of(in, strip.image, y * conv.y.stride - conv.y.pad + ky * conv.y.dilation);
      }
      const bool last = ky >= taps.end;
      r.residual = !r.accumulate && !epilogue.residual_last ? residual : nullptr;
      r.activation_kind = last ? register_kind(epilogue.activation) : kIdentity;
      kernel(r, out.width, channels);
    } while (ky < taps.end);
    finish_rows(epilogue, r.out + channels.begin, out.pixel, out.width, channels.end - channels.begin,
                residual ? residual + channels.begin : nullptr, conv.residual.pixel);
  }
}

}  // namespace pl::PL_ISA
