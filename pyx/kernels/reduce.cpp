// Reductions along one axis, and the normalisations built on them.
#include "epilogue.h"
#include "transformer.h"

namespace pl::PL_ISA {
namespace {

// Long axes are reduced in chunks, which spreads them over threads and bounds the rounding error. The count depends
// on the shape alone, so the result does not depend on the threads.
Index chunks_of(const Axis& axis) { return clamp(min(axis.length * axis.inner / 8192, axis.length / 16), 1, 64); }

template <class Combine>
void reduce_block(const float* x, Index length, Index inner, Index pitch, float* y, float identity,
                  const Combine& combine) {
  if (pitch == 1) {
    *y = fold(length, identity, [&](Index i, auto access) PL_LAMBDA { return access.get(x + i); }, combine);
    return;
  }
  each_vector(inner, [&](Index c, auto access) PL_LAMBDA {
    Vec chains[4] = {splat(identity), splat(identity), splat(identity), splat(identity)};
    const float* p = x + c;
    Index i = 0;
    for (; i + 4 <= length; i += 4, p += 4 * pitch) {
      PL_UNROLL
      for (int j = 0; j < 4; ++j) chains[j] = combine(chains[j], access.get(p + j * pitch));
    }
    for (; i < length; ++i, p += pitch) chains[0] = combine(chains[0], access.get(p));
    access.put(y + c, combine(combine(chains[0], chains[1]), combine(chains[2], chains[3])));
  });
}

template <class Combine>
void reduce_with(const Axis& axis, const float* x, float* y, float* scratch, Threads& threads, float identity,
                 const Combine& combine) {
  const Index chunks = chunks_of(axis), inner = axis.inner;
  float* partial = chunks == 1 ? y : scratch;
  parallel_range(threads, axis.outer * chunks, axis.length * inner / chunks, [&](Index begin, Index end) {
    for (Index task = begin; task < end; ++task) {
      const Range rows = chunks == 1 ? Range{0, axis.length} : share(axis.length, task % chunks, chunks);
      const float* from = x + ((chunks == 1 ? task : task / chunks) * axis.length + rows.begin) * axis.pitch;
      reduce_block(from, rows.end - rows.begin, inner, axis.pitch, partial + task * inner, identity, combine);
    }
  });
  for (Index o = 0; chunks > 1 && o < axis.outer; ++o) {
    reduce_block(partial + o * chunks * inner, chunks, inner, inner, y + o * inner, identity, combine);
  }
}

// Softmax down the rows of one vector of columns.
template <class Access>
PL_INLINE void softmax_columns(const float* x, float* y, Index length, Index stride, Access access) {
  Vec top = splat(kLeastMaximum), sum = splat(0);
  for (Index i = 0; i < length; ++i) top = max(top, access.get(x + i * stride));
  for (Index i = 0; i < length; ++i) {
    const Vec e = exp(access.get(x + i * stride) - top, kLeastExponent);
    access.put(y + i * stride, e);
    sum = sum + e;
  }
  const Vec factor = splat(1) / sum;
  for (Index i = 0; i < length; ++i) access.put(y + i * stride, access.get(y + i * stride) * factor);
}

constexpr Index kShortRow = 2 * kLanes;

// Along a short row the time goes on reducing across lanes, so a vector of rows is turned on its side.
void softmax_short_rows(const Axis& axis, const float* x, float* y, Threads& threads) {
  const Index length = axis.length;
  parallel_range(threads, ceil_div(axis.outer, kLanes), 4 * length * kLanes, [&](Index begin, Index end) {
    alignas(64) float turned[kShortRow * kLanes] = {};
    for (Index row = begin * kLanes; row < min(end * kLanes, axis.outer); row += kLanes) {
      const Index rows = min(kLanes, axis.outer - row);
      transpose_floats(x + row * length, length, turned, kLanes, rows, length);
      softmax_columns(turned, turned, length, kLanes, Whole{});
      transpose_floats(turned, kLanes, y + row * length, length, length, rows);
    }
  });
}

// In every lane of means[r], the mean of term(r, value) over row r of x.
template <int Rows, class Term>
PL_INLINE void mean_of_rows(const float* x, Index length, Vec (&means)[Rows], const Term& term) {
  // Long rows are summed in pieces, which bounds the rounding error.
  constexpr Index kPiece = 64 * kLanes;
  PL_UNROLL
  for (int r = 0; r < Rows; ++r) means[r] = splat(0);
  for (Index begin = 0; begin < length; begin += kPiece) {
    const Index end = min(begin + kPiece, length);
    Vec sums[Rows];
    PL_UNROLL
    for (int r = 0; r < Rows; ++r) sums[r] = splat(0);
    Index i = begin;
    for (; i + kLanes <= end; i += kLanes) {
      PL_UNROLL
      for (int r = 0; r < Rows; ++r) sums[r] = sums[r] + term(r, load(x + r * length + i));
    }
    PL_UNROLL
    for (int r = 0; r < Rows; ++r) {
      if (i < end) sums[r] = sums[r] + keep_first(term(r, Partial(end - i).get(x + r * length + i)), end - i, splat(0));
      means[r] = means[r] + sums[r];
    }
  }
  PL_UNROLL
  for (int r = 0; r < Rows; ++r) means[r] = splat(sum_lanes(means[r]) / length);
}

// One row's steps each wait for the one before, so several rows go together.
template <int Rows>
PL_INLINE void normalize_rows(const LayerNorm& p, Index row) {
  const Index length = p.length;
  const float *x = p.x + row * length, *scales = p.scale, *biases = p.bias;
  float* y = p.y + row * length;
  Vec mean[Rows] = {}, variance[Rows], factor[Rows];
  if (p.centered) mean_of_rows(x, length, mean, [](int, Vec value) PL_LAMBDA { return value; });
  mean_of_rows(x, length, variance, [&](int r, Vec value) PL_LAMBDA { return (value - mean[r]) * (value - mean[r]); });
  PL_UNROLL
  for (int r = 0; r < Rows; ++r) {
    factor[r] = splat(1 / sqrtf(first(variance[r]) + p.epsilon));
    if (p.mean) p.mean[row + r] = first(mean[r]);
    if (p.variance) p.variance[row + r] = first(variance[r]);
  }
  each_vector(length, [&](Index i, auto access) PL_LAMBDA {
    const Vec scale = scales ? access.get(scales + i) : splat(1), bias = biases ? access.get(biases + i) : splat(0);
    // All are read before any is written, as a load waits for a store that is a multiple of 4 KB away.
    Vec deviation[Rows];
    PL_UNROLL
    for (int r = 0; r < Rows; ++r) deviation[r] = access.get(x + r * length + i) - mean[r];
    PL_UNROLL
    for (int r = 0; r < Rows; ++r) access.put(y + r * length + i, fma(deviation[r], scale * factor[r], bias));
  });
}

}  // namespace

Index reduce_scratch(const Axis& axis) { return chunks_of(axis) == 1 ? 0 : axis.outer * chunks_of(axis) * axis.inner; }

void reduce(int kind, const Axis& axis, const float* x, float* y, float* scratch, Threads& threads) {
  if (kind == kMax) {
    reduce_with(axis, x, y, scratch, threads, -INFINITY, [](Vec a, Vec b) PL_LAMBDA { return larger(a, b); });
  } else if (kind == kMin) {
    reduce_with(axis, x, y, scratch, threads, INFINITY, [](Vec a, Vec b) PL_LAMBDA { return smaller(a, b); });
  } else {
    reduce_with(axis, x, y, scratch, threads, 0.f, [](Vec a, Vec b) PL_LAMBDA { return a + b; });
  }
  if (kind != kMean) return;
  const Vec length = splat(float(axis.length));
  each_vector(axis.outer * axis.inner,
              [&](Index i, auto access) PL_LAMBDA { access.put(y + i, access.get(y + i) / length); });
}

void softmax_row(const float* x, float* y, Index length) {
  const Vec top = splat(fold(
      length, kLeastMaximum, [&](Index i, auto access) PL_LAMBDA { return access.get(x + i); },
      [](Vec a, Vec b) PL_LAMBDA { return max(a, b); }));
  const float sum = sum_of(length, [&](Index i, auto access) PL_LAMBDA {
    const Vec e = exp(access.get(x + i) - top, kLeastExponent);
    access.put(y + i, e);
    return e;
  });
  const Vec factor = splat(1 / sum);
  each_vector(length, [&](Index i, auto access) PL_LAMBDA { access.put(y + i, access.get(y + i) * factor); });
}

void softmax(const Axis& axis, const float* x, float* y, Threads& threads) {
  const Index length = axis.length, inner = axis.inner, vectors = ceil_div(inner, kLanes);
  if (inner == 1 && length <= kShortRow && axis.outer >= kLanes) return softmax_short_rows(axis, x, y, threads);
  parallel_range(threads, axis.outer * vectors, 4 * length * min(inner, kLanes), [&](Index begin, Index end) {
    for (Index task = begin; task < end; ++task) {
      if (inner == 1) {
        softmax_row(x + task * length, y + task * length, length);
      } else {
        const Index column = task % vectors * kLanes, offset = task / vectors * length * inner + column;
        softmax_columns(x + offset, y + offset, length, inner, Partial(min(kLanes, inner - column)));
      }
    }
  });
}

void layer_norm(const LayerNorm& p, Threads& threads) {
  constexpr int kRowsAtOnce = 4;
  parallel_range(threads, p.rows, 2 * p.length, [&](Index row, Index end) {
    for (; row + kRowsAtOnce <= end; row += kRowsAtOnce) normalize_rows<kRowsAtOnce>(p, row);
    for (; row < end; ++row) normalize_rows<1>(p, row);
  });
}

}  // namespace pl::PL_ISA
