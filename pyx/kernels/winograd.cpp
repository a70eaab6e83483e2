// Winograd's convolution: when it pays, its packed filter, and its blocks of tiles.
#include "winograd.h"

#include "paired.h"

namespace pl::PL_ISA {
namespace {

constexpr Index kMaxTaps = 256;
// How many times larger than the filter its packed form may be.
constexpr Index kMaxGrowth = 6;
// A filter that is larger than L2 is read from further off for each block, which takes this many tiles to pay for.
constexpr Index kLeastTilesBeyondL2 = 56;
// Eight points round more and take more memory, so they have to gain clearly.
constexpr double kEightPointMargin = 1.15;

Index l2_floats() { return l2_bytes() / Index(sizeof(float)); }

// The packed filter is a matrix for each block of the depth and each point, in that order.
Index matrix_size(const Conv& conv, const Tiling& tiling) {
  return (conv.paired ? paired_size : packed_size)(tiling.depth_step, conv.out.channels);
}

// The scratch of a block of tiles: transformed inputs, products, and what a paired product needs.
struct Layout {
  Index tiles, in_stride, out_stride, in_point, out_point;
  Index products, pairs, size;
  bool weights_stay;

  Layout(const Conv& conv, const Tiling& tiling) {
    in_stride = round_up(tiling.depth_step, kLanes);
    out_stride = round_up(conv.out.channels, kLanes);
    const Index l2 = l2_floats(), weights = tiling.points * tiling.depth * out_stride;
    // Weights that do not stay in L2 are read again for each block, so blocks are then larger.
    weights_stay = weights <= l2 * 5 / 8;
    const Index room = weights_stay ? min(l2 * 3 / 4 - weights, l2 / 4) : l2;
    const int vectors = Panels(conv.out.channels).vectors(0);
    const Index unit = conv.paired ? paired_tile_rows(vectors) : tile_rows(vectors);
    const Index least = weights <= l2 ? unit : round_up(kLeastTilesBeyondL2, unit);
    tiles = min(tiling.tiles(conv.out), max(room / (tiling.points * (in_stride + out_stride)) / unit * unit, least));
    // An odd number of lines between points spreads them over the cache's sets.
    in_point = round_up(tiles * in_stride, kLine) | kLine;
    out_point = round_up(tiles * out_stride, kLine) | kLine;
    products = tiling.points * in_point;
    pairs = products + tiling.points * out_point;
    size = pairs + (conv.paired ? PairedRows::floats(tiles, tiling.depth_step) : 0);
  }
};

bool pairs_pay(const Conv& conv, const Tiling& tiling) {
  // Fewer tiles wait for their weights, which a plain product fetches more evenly.
  constexpr Index kLeastTiles = 12;
  return tiling.tiles(conv.out) >= kLeastTiles && pairing_pays(tiling.depth_step, conv.out.channels);
}

// In multiply-adds.
double cost_of(const Conv& conv, const Tiling& tiling, bool may_pair) {
  const Index n = round_up(conv.out.channels, kLanes);
  const double tiles = double(tiling.tiles(conv.out)), weights = double(tiling.points) * tiling.depth * n;
  const double products = weights * tiles * (may_pair && pairs_pay(conv, tiling) ? kPairedCost : 1);
  // A weight that does not stay in cache costs about 10 to fetch from memory, and less for each further block.
  const double fetches = weights * (weights < l2_floats() ? 2 : 8 + tiles / 8);
  const double for_each_point = tiling.points == 36 ? 11 : tiling.points == 64 ? 13 : 9;
  return products + fetches + for_each_point * tiling.points * tiles * (round_up(tiling.depth, kLanes) + n);
}

bool can_tile(const Window& w) { return w.kernel == 1 || w.stride == 1 || (w.stride == 2 && w.dilation == 1); }

// Transforms the taps of one piece for a vector of output channels. `taps` has a vector for each tap of the kernel.
class FilterTransform {
 public:
  explicit FilterTransform(const Tiling& tiling) : y_(tiling.y), x_(tiling.x) {
    filter_transform(y_, y_factors_);
    filter_transform(x_, x_factors_);
  }

  void operator()(const float* taps, Index piece, Vec scale, float* to, Index point_stride) const {
    const Index top = y_.tap(piece / x_.pieces(), 0), left = x_.tap(piece % x_.pieces(), 0);
    Vec half[kMaxPoints][kMaxPoints];
    Index rows = 0;
    for (Index ky = top; rows < y_.taps() && ky < y_.window.kernel; ++rows, ky += y_.window.stride) {
      Vec sums[kMaxPoints] = {};
      for (Index j = 0, kx = left; j < x_.taps() && kx < x_.window.kernel; ++j, kx += x_.window.stride)
        add_to_points(sums, load(taps + (ky * x_.window.kernel + kx) * kLanes) * scale, x_factors_[j]);
      PL_UNROLL
      for (int column = 0; column < kMaxPoints; ++column) half[column][rows] = sums[column];
    }
    for (int column = 0; column < x_.points; ++column) {
      Vec sums[kMaxPoints] = {};
      for (Index i = 0; i < rows; ++i) add_to_points(sums, half[column][i], y_factors_[i]);
      PL_UNROLL
      for (int row = 0; row < kMaxPoints; ++row) {
        if (row < y_.points) store(to + (column * y_.points + row) * point_stride, sums[row]);
      }
    }
  }

 private:
  PL_INLINE static void add_to_points(Vec (&sums)[kMaxPoints], Vec tap, const float* factors) {
    PL_UNROLL
    for (int point = 0; point < kMaxPoints; ++point) sums[point] = fma(tap, splat(factors[point]), sums[point]);
  }

  const TileAxis &y_, &x_;
  float y_factors_[kMaxPoints][kMaxPoints] = {}, x_factors_[kMaxPoints][kMaxPoints] = {};
};

// The tiles of a strip, a block at a time.
class StripRun {
 public:
  StripRun(const Conv& conv, const Image& in, const Image& out, const Strip& strip, float* scratch)
      : conv_(conv),
        in_(in),
        out_(out),
        strip_(strip),
        tiling_(conv),
        layout_(conv, tiling_),
        panels_(out.channels),
        range_(share(panels_.count, strip.part, strip.parts)),
        across_(tiling_.x.tiles(out.width)),
        scratch_(scratch) {}

  void run() const {
    if (range_.begin == range_.end) return;
    const Index total = across_ * tiling_.y.tiles(strip_.end - strip_.begin);
    const Index step = min(layout_.tiles, even_step(total, layout_.tiles, conv_.paired ? 1 : 4));
    for (Index first = 0; first < total; first += step) run_block({first, min(first + step, total)});
  }

 private:
  TilePlace place_of(Index row, Index column) const {
    const Index y = strip_.begin + tiling_.y.start(row), x = tiling_.x.start(column);
    return {strip_.image, y, x, tiling_.y.outputs_inside(y, strip_.end), tiling_.x.outputs_inside(x, out_.width)};
  }

  // Calls body(i, place) for the i-th of `tiles`.
  template <class Body>
  PL_INLINE void each_tile(Range tiles, const Body& body) const {
    Index row = tiles.begin / across_, column = tiles.begin % across_;
    for (Index i = 0; i < tiles.end - tiles.begin; ++i) {
      body(i, place_of(row, column));
      if (++column == across_) column = 0, ++row;
    }
  }

  // Returns whether the inputs are all finite.
  bool load_tiles(Range tiles, Range depth, bool cleans) const {
    Vec sum = splat(0);
    each_tile(tiles, [&](Index i, const TilePlace& place) {
      sum = sum + load_tile(tiling_, in_, place, depth, cleans, scratch_ + i * layout_.in_stride, layout_.in_point);
    });
    return zero_if_finite(sum) == 0;
  }

  void run_block(Range tiles) const {
    // The transforms would spread a NaN or an infinity over its whole tile.
    bool cleaned = false;
    const float* weights = conv_.weights;
    for (Index begin = 0; begin < tiling_.depth; begin += tiling_.depth_step) {
      const Range depth{begin, min(begin + tiling_.depth_step, tiling_.depth)};
      if (!load_tiles(tiles, depth, false)) {
        load_tiles(tiles, depth, true);
        cleaned = true;
      }
      multiply(tiles, depth, weights);
      weights += tiling_.points * matrix_size(conv_, tiling_);
    }
    const Range channels{panels_.begin(range_.begin), panels_.begin(range_.end)};
    each_tile(tiles, [&](Index i, const TilePlace& place) {
      const float* products = scratch_ + layout_.products + i * layout_.out_stride;
      store_tile(conv_, tiling_, in_, out_, place, channels, cleaned, products, layout_.out_point);
    });
  }

  // Fetches one row of what the tiles after these newly read, and one of what they write.
  void look_ahead_to_row(Tile& t, Range tiles, Index row, Index steps) const {
    const TilePlace next = place_of(tiles.end / across_, tiles.end % across_);
    const Index y = next.y + row * tiling_.y.spacing, width = (tiles.end - tiles.begin) * tiling_.x.outputs;
    const Index input_y = max(tiling_.y.input_of(y, conv_.y.kernel - 1), 0), input_step = conv_.x.stride * in_.pixel;
    t.ahead[0] = look_ahead(row_of(in_, next.image, input_y) + next.x * input_step, width * input_step, steps);
    t.ahead[1] = look_ahead(row_of(out_, next.image, y) + next.x * out_.pixel, width * out_.pixel, steps);
  }

  void multiply(Range tiles, Range depth, const float* weights) const {
    const Index count = tiles.end - tiles.begin, point_weights = matrix_size(conv_, tiling_);
    Tile t{};
    t.lda = layout_.in_stride;
    t.k = depth.end - depth.begin;
    t.ldc = layout_.out_stride;
    t.last_lanes = kLanes;
    t.accumulate = depth.begin > 0;
    t.activation = &conv_.epilogue.activation;
    const PairedLayout paired(t.k, out_.channels);
    const Index panel_depth = conv_.paired ? paired.depth : t.k;
    const Index steps = (conv_.paired ? paired_steps : steps_of)(count, panels_.vectors(range_.begin), t.k);
    const Index points_per_row = ceil_div(tiling_.points, tiling_.y.outputs);
    const bool fetches_rows = layout_.weights_stay && tiles.begin > 0;
    for (Index point = 0, row = 0; point < tiling_.points; ++point, weights += point_weights) {
      const float* inputs = scratch_ + point * layout_.in_point;
      if (fetches_rows && point == row * points_per_row)
        look_ahead_to_row(t, tiles, row++, points_per_row * steps * (range_.end - range_.begin));
      PairedRows pairs(paired, weights, {0, t.k}, count, scratch_ + layout_.pairs);
      if (conv_.paired) pairs.take(0, count, inputs, t.lda);
      for (Index p = range_.begin; p < range_.end; ++p) {
        t.a = inputs;
        t.b = weights + panels_.begin(p) * panel_depth;
        t.c = scratch_ + layout_.products + point * layout_.out_point + panels_.begin(p);
        if (!fetches_rows) {
          const Index size = panel_depth * panels_.vectors(p) * kLanes;
          const float* next_point = weights + point_weights + panels_.begin(range_.begin) * panel_depth;
          look_ahead_to_weights(t, p + 1 < range_.end ? t.b + size : next_point, size, steps);
        }
        if (conv_.paired) {
          pairs.multiply(t, panels_.begin(p), panels_.vectors(p));
        } else {
          multiply_rows(t, count, panels_.vectors(p));
        }
      }
    }
  }

  const Conv& conv_;
  const Image &in_, &out_;
  const Strip& strip_;
  const Tiling tiling_;
  const Layout layout_;
  const Panels panels_;
  const Range range_;
  const Index across_;
  float* const scratch_;
};

}  // namespace

bool choose_winograd(Conv& conv, bool may_pair) {
  const Index taps = conv.y.kernel * conv.x.kernel, pixels = conv.out.height * conv.out.width;
  if (taps == 1 || taps > kMaxTaps || !pixels || !can_tile(conv.y) || !can_tile(conv.x)) return false;
  const Index depth = taps * conv.in.channels;
  const double pairing = may_pair && pairing_pays(depth, conv.out.channels) ? kPairedCost : 1;
  double least = double(depth) * round_up(conv.out.channels, kLanes) * (pixels * pairing + 2);
  int best = -1;
  for (int form = 0; form < kFormCount; ++form) {
    const Tiling tiling(conv, form);
    const bool one_axis = tiling.y.points == 1 || tiling.x.points == 1;
    if ((one_axis && kForms[form].points != kMaxPoints) || tiling.points * tiling.depth > kMaxGrowth * depth) continue;
    const double cost = cost_of(conv, tiling, may_pair) * (kForms[form].points == kMaxPoints ? kEightPointMargin : 1);
    if (cost < least) least = cost, best = form;
  }
  if (best < 0) return false;
  const Tiling tiling(conv, best);
  conv.method = kWinograd;
  conv.paired = may_pair && pairs_pay(conv, tiling);
  conv.packing = 2 * best + conv.paired;
  conv.row_multiple = tiling.y.span();
  conv.work_per_pixel = Index(least / double(pixels)) + 1;
  conv.scratch = Layout(conv, tiling).size;
  return true;
}

Index winograd_filter_size(const Conv& conv) {
  const Tiling tiling(conv);
  return ceil_div(tiling.depth, tiling.depth_step) * tiling.points * matrix_size(conv, tiling);
}

void pack_winograd(const Conv& conv, const float* oihw, const float* scale, float* packed) {
  const Tiling tiling(conv);
  const FilterTransform transform(tiling);
  const Index taps = conv.y.kernel * conv.x.kernel, n = conv.out.channels, point_stride = matrix_size(conv, tiling);
  const Panels panels(n);
  float vectors[kMaxTaps * kLanes];
  for (Index begin = 0; begin < tiling.depth; begin += tiling.depth_step, packed += tiling.points * point_stride) {
    const Index k = min(tiling.depth_step, tiling.depth - begin);
    const Index panel_depth = conv.paired ? PairedLayout(k, n).depth : k;
    for (Index p = 0; p < panels.count; ++p) {
      const Index width = panels.vectors(p) * kLanes;
      for (Index row = 0; row < k; ++row) {
        const Index piece = (begin + row) / tiling.piece_depth, channel = (begin + row) % tiling.piece_depth;
        for (Index j = 0; j < width; j += kLanes) {
          const Index column = panels.begin(p) + j, lanes = channel < conv.in.channels ? min(kLanes, n - column) : 0;
          if (lanes < kLanes) zero_floats(vectors, taps * kLanes);
          const float* from = oihw + (column * conv.in.channels + channel) * taps;
          if (lanes) transpose_floats(from, conv.in.channels * taps, vectors, kLanes, lanes, taps);
          const Vec factor = scale ? Partial(lanes).get(scale + column) : splat(1);
          transform(vectors, piece, factor, packed + panels.begin(p) * panel_depth + row * width + j, point_stride);
        }
      }
    }
    for (Index point = 0; conv.paired && point < tiling.points; ++point)
      pair_weights(packed + point * point_stride, k, n);
  }
}

void winograd_rows(const Conv& conv, const Image& in, const Image& out, const Strip& strip, float* scratch) {
  StripRun(conv, in, out, strip, scratch).run();
}

}  // namespace pl::PL_ISA
