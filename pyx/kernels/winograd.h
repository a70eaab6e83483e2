// Winograd's convolution. Along an axis, F(m, r) gives m outputs of r taps from m + r - 1 multiplications.
//
// Any window is brought to that form. Under dilation, a tile's outputs lie that far apart. A long or strided kernel is
// cut into pieces of r taps, whose inputs count as further channels.
#pragma once

#include "conv.h"

namespace pl::PL_ISA {

constexpr int kMaxPoints = 8, kMaxOutputs = 6;
// Of the products, so that the transformed inputs of a block of tiles stay near the core.
constexpr Index kWinogradDepth = 256;

struct Form {
  int points, outputs;
  constexpr Index taps() const { return points - outputs + 1; }
};

constexpr Form kForms[] = {{6, 4}, {8, 6}, {8, 5}, {8, 4}};
constexpr int kFormCount = sizeof kForms / sizeof *kForms;
// For an axis along which the kernel is one tap.
constexpr Form kUntransformed{1, 1};

struct TileAxis : Form {
  Window window;
  Index spacing;  // between a tile's outputs
  Index runs;     // pieces for each position within the stride

  TileAxis(const Window& w, Form form)
      : Form(w.kernel == 1 ? kUntransformed : form),
        window(w),
        spacing(w.kernel == 1 ? 1 : w.dilation),
        runs(ceil_div(ceil_div(w.kernel, w.stride), taps())) {}

  Index pieces() const { return min(window.stride, window.kernel) * runs; }
  // Which of the kernel's taps is tap i of a piece. It may be past the last.
  Index tap(Index piece, Index i) const { return piece / runs + (piece % runs * taps() + i) * window.stride; }
  Index input_of(Index output, Index tap) const { return output * window.stride - window.pad + tap * window.dilation; }

  // `spacing` tiles interleave to fill a span.
  Index span() const { return outputs * spacing; }
  Index tiles(Index size) const { return size / span() * spacing + min(size % span(), spacing); }
  Index start(Index tile) const { return spacing == 1 ? tile * outputs : tile / spacing * span() + tile % spacing; }
  Index outputs_inside(Index start, Index size) const {
    return start + span() <= size ? outputs : ceil_div(size - start, spacing);
  }
};

// A convolution as one product for each point: tiles by `depth`, times `depth` by output channels.
struct Tiling {
  int form;
  TileAxis y, x;
  Index points, piece_depth, depth, depth_step;

  Tiling(const Conv& conv, int form_index)
      : form(form_index), y(conv.y, kForms[form]), x(conv.x, kForms[form]), points(y.points * x.points) {
    const Index pieces = y.pieces() * x.pieces();
    piece_depth = pieces == 1 ? conv.in.channels : round_up(conv.in.channels, kLanes);
    depth = pieces * piece_depth;
    depth_step = depth <= kWinogradDepth ? depth : even_step(depth, kWinogradDepth, kLine);
  }
  explicit Tiling(const Conv& conv) : Tiling(conv, conv.packing / 2) {}

  Index tiles(const Image& out) const { return y.tiles(out.height) * x.tiles(out.width); }
};

// A tile's first output, and how many of its outputs lie within the image.
struct TilePlace {
  Index image, y, x, height, width;
};

// Transformed tiles are laid out [point][tile][channel], with the points numbered down each column.
// This transforms a tile's inputs for `depth`, and returns a vector that is finite only if they all are.
// If `cleans`, those that are not count as 0.
Vec load_tile(const Tiling&, const Image& in, const TilePlace&, Range depth, bool cleans, float* to,
              Index point_stride);

// Transforms the products back, and applies the epilogue. If the inputs were `cleaned`, each output whose own window
// holds NaN or infinity becomes NaN.
void store_tile(const Conv&, const Tiling&, const Image& in, const Image& out, const TilePlace&, Range channels,
                bool cleaned, const float* from, Index point_stride);

// What each tap of a piece is multiplied by for each point, as factors[tap][point].
void filter_transform(Form form, float (&factors)[kMaxPoints][kMaxPoints]);

// 0 if every lane is finite, and otherwise NaN.
PL_INLINE float zero_if_finite(Vec x) {
  float lanes[kLanes], sum = 0;
  store(lanes, x - x);
  for (const float lane : lanes) sum += lane;
  return sum;
}

}  // namespace pl::PL_ISA
