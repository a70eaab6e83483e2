// Balancing and arranging the two sides of a paired product.
#include "paired.h"
#include "row_product.h"

namespace pl::PL_ISA {
namespace {

constexpr int kExponentBias = 127, kFractionBits = 23;
// Rows of A whose mean square is beyond 2 to this power, or its inverse, have squares that may not fit a float.
constexpr int kWidestExponent = 80;

// Rounded down. The sign bit is ignored, since NaN may have it.
PL_INLINE int exponent_of(float x) {
  uint32_t bits;
  std::memcpy(&bits, &x, sizeof bits);
  return int(bits >> kFractionBits & 0xff) - kExponentBias;
}

PL_INLINE float power_of_two(int exponent) {
  const uint32_t bits = uint32_t(exponent + kExponentBias) << kFractionBits;
  float x;
  std::memcpy(&x, &bits, sizeof x);
  return x;
}

// Of the power of two that is nearest to the square root.
PL_INLINE int root_exponent(float square) { return (exponent_of(square) + 1) >> 1; }

// The length of each run of the chunk that starts at `start`.
PL_INLINE Index run_length(Index start, Index k) { return min(kRun, ceil_div(k - start, 3)); }

// Sets each column's size to about its mean magnitude. Returns whether all are finite.
bool measure_columns(const float* panel, Index k, Index width, float* sizes) {
  for (Index j = 0; j < width; j += kLanes) {
    Vec sum = splat(0);
    for (Index row = 0; row < k; ++row) sum = sum + abs(load(panel + row * width + j));
    store(sizes + j, sum / splat(float(k)));
  }
  bool finite = true;
  for (Index j = 0; j < width; ++j) {
    const int exponent = exponent_of(sizes[j]);
    finite = finite && exponent < kExponentBias;
    sizes[j] = power_of_two(exponent);
  }
  return finite;
}

// A column of size 0 stays 0.
PL_INLINE Vec inverse_of(Vec sizes) { return if_less(splat(0), sizes, splat(1) / sizes, splat(0)); }

// Adds to each row's sum of squares, with the columns at size 1.
void measure_rows(const float* panel, Index k, Index width, const float* column_sizes, float* squares) {
  Vec factors[kMaxPanelVectors];
  for (Index v = 0; v < width / kLanes; ++v) factors[v] = inverse_of(load(column_sizes + v * kLanes));
  for (Index first = 0; first < k; first += kLanes) {
    Vec sums[kLanes];
    for (Index i = 0; i < kLanes; ++i) {
      sums[i] = splat(0);
      for (Index v = 0; first + i < k && v < width / kLanes; ++v) {
        const Vec value = load(panel + (first + i) * width + v * kLanes) * factors[v];
        sums[i] = fma(value, value, sums[i]);
      }
    }
    store(squares + first, load(squares + first) + sum_each(sums));
  }
}

// Turns sums of squares into sizes, each run of a chunk at a multiple of kRun.
void arrange_row_sizes(float* sizes, Index k, Index n, bool finite) {
  for (Index start = 0; start < k; start += kChunk) {
    float squares[kChunk];
    std::memcpy(squares, sizes + start, sizeof squares);
    const Index length = run_length(start, k);
    for (Index run = 0; run < 3; ++run) {
      for (Index i = 0; i < kRun; ++i) {
        const Index row = run * length + i;
        const bool measured = finite && i < length && start + row < k;
        const int exponent = measured ? int(max(root_exponent(squares[row] / float(n)), -kWidestExponent / 2)) : 0;
        // With every other pair negated, the products a0 a1 of positive inputs cancel and do not swamp the sum.
        sizes[start + run * kRun + i] = power_of_two(exponent) * (run == 0 && i % 2 ? -1 : 1);
      }
    }
  }
}

// Balances the rows of `depth`, puts the three of each step together, and finds what each column's sum starts from.
void arrange_panel(float* panel, Range depth, Index width, const float* row_sizes, const float* column_sizes,
                   float* corrections) {
  zero_floats(corrections, width);
  for (Index start = depth.begin; start < depth.end; start += kChunk) {
    const Index length = run_length(start, depth.end), rows = min(kChunk, depth.end - start);
    float* chunk = panel + start * width;
    float row_factors[kChunk];
    for (Index i = 0; i < kChunk; i += kLanes) store(row_factors + i, splat(1) / load(row_sizes + start + i));
    for (Index j = 0; j < width; j += kLanes) {
      const Vec factor = inverse_of(load(column_sizes + j));
      Vec values[kChunk], correction = load(corrections + j);
      for (Index row = 0; row < 3 * length; ++row)
        values[row] = row < rows ? load(chunk + row * width + j) * factor : splat(0);
      for (Index i = 0; i < length; ++i) {
        Vec step[3];
        PL_UNROLL
        for (Index run = 0; run < 3; ++run) {
          step[run] = values[run * length + i] * splat(row_factors[run * kRun + i]);
          store(chunk + (3 * i + run) * width + j, step[run]);
        }
        correction = correction - step[0] * step[1];
      }
      store(corrections + j, correction);
    }
  }
}

// Calls body(chunk, lane, read) for each vector of steps, where read(row, run) gives that run's values from a row of A.
template <class Body>
PL_INLINE void each_vector_of_steps(Index k, const Body& body) {
  const Index whole = k / kChunk, rest = k % kChunk, length = ceil_div(rest, 3);
  for (Index chunk = 0; chunk < whole; ++chunk) {
    for (Index lane = 0; lane < kRun; lane += kLanes) {
      body(chunk, lane,
           [&](const float* row, int run) PL_LAMBDA { return load(row + chunk * kChunk + run * kRun + lane); });
    }
  }
  for (Index lane = 0; lane < length; lane += kLanes) {
    auto part = [&](int run) PL_LAMBDA { return Partial(clamp(min(length, rest - run * length) - lane, 0, kLanes)); };
    const Partial parts[3] = {part(0), part(1), part(2)};
    body(whole, lane, [&](const float* row, int run) PL_LAMBDA {
      return parts[run].get(row + whole * kChunk + run * length + lane);
    });
  }
}

bool is_zero(const float* row, Index k) {
  Vec sum = splat(0);
  each_vector(k, [&](Index i, auto access) PL_LAMBDA { sum = sum + abs(access.get(row + i)); });
  float lanes[kLanes], total = 0;
  store(lanes, sum);
  for (const float lane : lanes) total += lane;
  return total == 0;
}

}  // namespace

void pair_weights(float* packed, Index k, Index n) {
  const PairedLayout layout(k, n);
  const Panels panels(n);
  float *row_sizes = packed + layout.row_sizes, *column_sizes = packed + layout.column_sizes;
  zero_floats(row_sizes, layout.size - layout.row_sizes);
  bool finite = true;
  for (Index p = 0; p < panels.count && finite; ++p) {
    const Index column = panels.begin(p), width = panels.vectors(p) * kLanes;
    finite = measure_columns(packed + column * layout.depth, k, width, column_sizes + column);
    measure_rows(packed + column * layout.depth, k, width, column_sizes + column, row_sizes);
  }
  packed[layout.finite] = finite;
  for (Index j = 0; !finite && j < layout.width; ++j) column_sizes[j] = 1;
  arrange_row_sizes(row_sizes, k, n, finite);
  // Last first, since those are still in cache.
  for (Index p = panels.count - 1; p >= 0; --p) {
    const Index column = panels.begin(p);
    float* corrections = packed + layout.corrections + column;
    for (Index begin = 0; begin < k; begin += layout.depth_step, corrections += layout.width) {
      arrange_panel(packed + column * layout.depth, {begin, min(begin + layout.depth_step, k)},
                    panels.vectors(p) * kLanes, row_sizes, column_sizes + column, corrections);
    }
  }
}

PairedRows::PairedRows(const PairedLayout& layout, const float* weights, Range depth, Index rows, float* scratch)
    : rows_(rows),
      k_(depth.end - depth.begin),
      balance_(weights + layout.row_sizes + depth.begin),
      column_sizes_(weights + layout.column_sizes),
      corrections_(weights + layout.corrections + depth.begin / layout.depth_step * layout.width),
      weights_are_finite_(weights + layout.finite),
      values_(scratch + 3 * padded(rows)),
      sizes_(scratch),
      offsets_(scratch + padded(rows)),
      plain_(scratch + 2 * padded(rows)) {}

void PairedRows::take(Index first, Index count, const float* a, Index lda) {
  for (Index done = 0; done < count; done += kRowGroup)
    take_group(first + done, min(kRowGroup, count - done), a + done * lda, lda);
}

void PairedRows::take_group(Index first, Index count, const float* a, Index lda) {
  // A short group repeats its last row.
  const float* rows[kRowGroup];
  PL_UNROLL
  for (Index r = 0; r < kRowGroup; ++r) rows[r] = a + min(r, count - 1) * lda;
  const float* const balance = balance_;

  // Each row's sum of squares, and then each row's sum of a0 a1.
  Vec sums[kLanes];
  PL_UNROLL
  for (int i = 0; i < kLanes; ++i) sums[i] = splat(0);
  each_vector_of_steps(k_, [&](Index chunk, Index lane, const auto& read) PL_LAMBDA {
    const float* at = balance + chunk * kChunk + lane;
    const Vec factors[3] = {load(at), load(at + kRun), load(at + 2 * kRun)};
    PL_UNROLL
    for (int r = 0; r < kRowGroup; ++r) {
      const Vec a0 = read(rows[r], 0) * factors[0], a1 = read(rows[r], 1) * factors[1];
      const Vec a2 = read(rows[r], 2) * factors[2];
      sums[r] = fma(a0, a0, fma(a1, a1, fma(a2, a2, sums[r])));
      sums[kRowGroup + r] = fma(a0, a1, sums[kRowGroup + r]);
    }
  });
  float totals[kLanes], scales[kRowGroup];
  store(totals, sum_each(sums));

  const bool finite = *weights_are_finite_;
  const float share_of_one = 1 / float(k_);
  for (Index r = 0; r < count; ++r) {
    const int exponent = root_exponent(totals[r] * share_of_one);
    if (finite && exponent > -kWidestExponent / 2 && exponent < kWidestExponent / 2) {
      scales[r] = power_of_two(-exponent);
      sizes_[first + r] = power_of_two(exponent);
      offsets_[first + r] = -totals[kRowGroup + r] * scales[r];
      plain_[first + r] = 0;
    } else {
      // Rows of zeros are common, and a size of 0 makes them exact at full speed.
      const bool plain = !finite || !is_zero(rows[r], k_);
      scales[r] = 1;
      sizes_[first + r] = plain_[first + r] = plain;
      offsets_[first + r] = 0;
      any_plain_ = any_plain_ || plain;
    }
  }

  float* const values = values_ + first * kChunk;
  const Index stride = chunk_stride(rows_);
  each_vector_of_steps(k_, [&](Index chunk, Index lane, const auto& read) PL_LAMBDA {
    const float* at = balance + chunk * kChunk + lane;
    const Vec factors[3] = {load(at), load(at + kRun), load(at + 2 * kRun)};
    float* to = values + chunk * stride + lane;
    const float* row = a;
    for (Index r = 0; r < count; ++r, row += lda, to += kChunk) {
      const Vec scale = splat(scales[r]);
      PL_UNROLL
      for (int run = 0; run < 3; ++run) store(to + run * kRun, read(row, run) * factors[run] * scale);
    }
  });
}

}  // namespace pl::PL_ISA
