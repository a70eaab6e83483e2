// Attention, a block of scores at a time. Each lane is a query, so the softmax never reduces across lanes, and keys and
// values are read a number at a time, in rows of any length. A query's sums are rescaled when its maximum rises.
#include "row_product.h"
#include "score_masks.h"

namespace pl::PL_ISA {
namespace {

// SSE2 has no fused multiply-add, so it needs spare registers for the products.
constexpr int kMostVectors = kLanes == 4 && kRegisters == 16 ? 2 : 3;
constexpr int kTileRows = kRegisters / 4;
constexpr Index kBlockQueries = kMostVectors * kLanes, kBlockKeys = 64;
constexpr Index kMostQueriesAlone = max(kMostRowsUnpacked, kLanes / 2);

bool goes_by_rows(const Attention& p) {
  return p.queries <= kMostQueriesAlone && has_unit_stride(p.keys) && has_unit_stride(p.values);
}

// A decoder's step: the keys and values of all earlier steps are read once, where they lie.
void attend_row(const Attention& p, Index matrix, Index query, float* scores) {
  const float* q = matrix_at(p.q, p.batch, matrix) + query * p.q.row;
  multiply_row(q, matrix_at(p.keys, p.batch, matrix), p.keys, p.depth, p.length, p.alpha, scores);
  ScoreMasks(p, matrix).apply_to_row(query, scores, p.length);
  softmax_row(scores, scores, p.length);
  float* out = matrix_at(p.out, p.batch, matrix) + query * p.out.row;
  multiply_row(scores, matrix_at(p.values, p.batch, matrix), p.values, p.length, p.value_depth, 1, out);
}

// sums[r] += a[r * row + step * column] * b[step] for each step, where sums[r] and b[step] are `Vectors` wide.
template <int Vectors>
PL_INLINE void multiply_tile(Vec (&sums)[kTileRows][Vectors], const float* a, Index row, Index column, const float* b,
                             Index steps) {
  for (const float* end = b + steps * Vectors * kLanes; b != end; b += Vectors * kLanes, a += column) {
    Vec lanes[Vectors];
    PL_UNROLL
    for (int v = 0; v < Vectors; ++v) lanes[v] = load(b + v * kLanes);
    PL_UNROLL
    for (int r = 0; r < kTileRows; ++r) {
      const Vec number = splat(a[r * row]);
      PL_UNROLL
      for (int v = 0; v < Vectors; ++v) accumulate(sums[r][v], number, lanes[v]);
    }
  }
}

// Calls body(sum, vector, offset) for each sum of a tile, with its offset among rows that are `Vectors` wide.
template <int Vectors, class Body>
PL_INLINE void each_sum(Vec (&sums)[kTileRows][Vectors], const Body& body) {
  PL_UNROLL
  for (int r = 0; r < kTileRows; ++r) {
    PL_UNROLL
    for (int v = 0; v < Vectors; ++v) body(sums[r][v], v, (r * Vectors + v) * kLanes);
  }
}

// Copies a matrix into rows that are `pitch` apart, with zeros after each.
void copy_rows(const float* from, Index row, Index column, Index rows, Index columns, float* to, Index pitch) {
  if (pitch != columns) zero_floats(to, rows * pitch);
  if (column == 1) {
    for (Index r = 0; r < rows; ++r) copy_floats(from + r * row, to + r * pitch, columns);
  } else if (row == 1) {
    transpose_floats(from, column, to, pitch, columns, rows);
  } else {
    for (Index r = 0; r < rows; ++r) {
      for (Index c = 0; c < columns; ++c) to[r * pitch + c] = from[r * row + c * column];
    }
  }
}

// NaN if any is.
float greatest_magnitude(const float* x, Index count) {
  return fold(
      count, 0.f, [&](Index i, auto access) PL_LAMBDA { return abs(access.get(x + i)); },
      [](Vec a, Vec b) PL_LAMBDA { return larger(a, b); });
}

// Where things lie in a thread's scratch. Keys and values have a row for each key; the others, a lane for each query.
struct Offsets {
  Index value_pitch, keys, values, queries, scores, spare, sums, end;

  explicit Offsets(const Attention& p) : value_pitch(round_up(p.value_depth, kTileRows)), keys(0) {
    values = keys + round_up(round_up(p.length, kTileRows) * p.depth, kLine);
    queries = values + round_up(p.length * value_pitch, kLine);
    scores = queries + round_up(p.depth * kBlockQueries, kLine);
    spare = scores + kBlockKeys * kBlockQueries;
    sums = spare + kBlockKeys * kBlockQueries;
    end = sums + round_up(value_pitch * kBlockQueries, kLine);
  }
};

// One matrix of the batch, on one thread.
class Head {
 public:
  Head(const Attention& p, Index matrix, float* scratch)
      : p_(p),
        at_(p),
        scratch_(scratch),
        masks_(p, matrix),
        q_(matrix_at(p.q, p.batch, matrix)),
        out_(matrix_at(p.out, p.batch, matrix)) {
    float* keys = scratch + at_.keys;
    copy_rows(matrix_at(p.keys, p.batch, matrix), p.keys.column, p.keys.row, p.length, p.depth, keys, p.depth);
    zero_floats(keys + p.length * p.depth, at_.values - p.length * p.depth);
    copy_rows(matrix_at(p.values, p.batch, matrix), p.values.row, p.values.column, p.length, p.value_depth,
              scratch + at_.values, at_.value_pitch);
  }

  template <int Vectors = kMostVectors>
  void attend(Range queries) {
    constexpr Index kWidth = Vectors * kLanes;
    if constexpr (Vectors > 1) {
      if (queries.end - queries.begin <= kWidth - kLanes) return attend<Vectors - 1>(queries);
    }
    turn_queries(queries, kWidth);
    zero_floats(scratch_ + at_.sums, at_.value_pitch * kWidth);
    for (int v = 0; v < Vectors; ++v) top_[v] = splat(kLeastMaximum), total_[v] = splat(0);
    // The queries' own positions come first. A mask seldom hides those, and hidden keys are judged against them.
    const Index blocks = ceil_div(p_.length, kBlockKeys);
    const Index own = clamp(queries.begin + p_.length - p_.queries, 0, p_.length - 1) / kBlockKeys;
    for (Index turn = 0; turn < blocks; ++turn) {
      const Index begin = (own + turn) % blocks * kBlockKeys;
      const Range keys{begin, min(begin + kBlockKeys, p_.length)};
      masks_.look_at(queries, keys);
      if (turn > 0 && p_.mask_count && is_hidden(queries, kWidth)) continue;
      score<Vectors>(keys);
      masks_.apply_to_block(scratch_ + at_.scores, kWidth, scratch_ + at_.spare);
      weigh<Vectors>(keys.end - keys.begin);
      add_values<Vectors>(keys);
    }
    write_results(queries, kWidth);
  }

 private:
  void turn_queries(Range queries, Index width) {
    float* turned = scratch_ + at_.queries;
    const Index count = queries.end - queries.begin;
    if (count != width) zero_floats(turned, p_.depth * width);
    transpose_floats(q_ + queries.begin * p_.q.row, p_.q.row, turned, width, count, p_.depth);
    const Vec alpha = splat(p_.alpha);
    for (Index i = 0; i < p_.depth * width; i += kLanes) store(turned + i, load(turned + i) * alpha);
    query_bound_ = kNotMeasured;
  }

  // Whether the masks leave every score of the block too far below its query's maximum to count.
  bool is_hidden(Range queries, Index width) {
    float least_top = INFINITY;
    for (Index query = 0; query < queries.end - queries.begin; query += kLanes) {
      const Vec tops = keep_first(top_[query / kLanes], queries.end - queries.begin - query, splat(INFINITY));
      least_top = across_lanes(min(tops, splat(least_top)), [](Vec a, Vec b) PL_LAMBDA { return min(a, b); });
    }
    // A query that has seen nothing but hidden keys may end up with the mean of all the values.
    if (least_top == kLeastMaximum || !(masks_.ceiling(-kLeastExponent) < least_top + kLeastExponent)) return false;
    if (key_bound_ == kNotMeasured) measure_keys();
    if (query_bound_ == kNotMeasured) query_bound_ = greatest_magnitude(scratch_ + at_.queries, p_.depth * width);
    return values_are_tame_ && masks_.ceiling(query_bound_ * key_bound_) < least_top + kLeastExponent;
  }

  void measure_keys() {
    // A hidden value still has a weight of exp(kLeastExponent), which shows if the value is huge or NaN.
    constexpr float kHugeValue = 1e15f;
    key_bound_ = p_.depth * greatest_magnitude(scratch_ + at_.keys, p_.length * p_.depth);
    values_are_tame_ = greatest_magnitude(scratch_ + at_.values, p_.length * at_.value_pitch) < kHugeValue;
  }

  template <int Vectors>
  void score(Range keys) {
    const Index depth = p_.depth;
    const float* queries = scratch_ + at_.queries;
    float* scores = scratch_ + at_.scores;
    for (Index key = keys.begin; key < keys.end; key += kTileRows, scores += kTileRows * Vectors * kLanes) {
      Vec sums[kTileRows][Vectors];
      each_sum(sums, [](Vec& sum, int, Index) PL_LAMBDA { sum = splat(0); });
      multiply_tile(sums, scratch_ + at_.keys + key * depth, depth, 1, queries, depth);
      each_sum(sums, [&](Vec& sum, int, Index offset) PL_LAMBDA { store(scores + offset, sum); });
    }
  }

  // Turns the scores into weights, relative to the maximum so far.
  template <int Vectors>
  void weigh(Index keys) {
    constexpr Index kWidth = Vectors * kLanes;
    float *const scores = scratch_ + at_.scores, *const end = scores + keys * kWidth;
    Vec top[Vectors], total[Vectors];
    PL_UNROLL
    for (int v = 0; v < Vectors; ++v) top[v] = top_[v], total[v] = splat(0);
    for (const float* row = scores; row != end; row += kWidth) {
      PL_UNROLL
      for (int v = 0; v < Vectors; ++v) top[v] = max(load(row + v * kLanes), top[v]);
    }
    for (float* row = scores; row != end; row += kWidth) {
      PL_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const Vec weight = weight_of(load(row + v * kLanes) - top[v]);
        store(row + v * kLanes, weight);
        total[v] = total[v] + weight;
      }
    }
    PL_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      decay_[v] = weight_of(top_[v] - top[v]);
      top_[v] = top[v], total_[v] = fma(total_[v], decay_[v], total[v]);
    }
  }

  static PL_INLINE Vec weight_of(Vec distance) { return exp2(max(splat(kLeastExponent), distance) * splat(kLog2E)); }

  template <int Vectors>
  void add_values(Range keys) {
    const Index pitch = at_.value_pitch;
    const float *values = scratch_ + at_.values + keys.begin * pitch, *weights = scratch_ + at_.scores;
    float* so_far = scratch_ + at_.sums;
    for (Index feature = 0; feature < pitch; feature += kTileRows, so_far += kTileRows * Vectors * kLanes) {
      Vec sums[kTileRows][Vectors];
      each_sum(sums, [&](Vec& sum, int v, Index offset) PL_LAMBDA { sum = load(so_far + offset) * decay_[v]; });
      multiply_tile(sums, values + feature, 1, pitch, weights, keys.end - keys.begin);
      each_sum(sums, [&](Vec& sum, int, Index offset) PL_LAMBDA { store(so_far + offset, sum); });
    }
  }

  void write_results(Range queries, Index width) {
    float* sums = scratch_ + at_.sums;
    for (Index query = 0; query < width; query += kLanes) {
      const Vec factor = splat(1) / total_[query / kLanes];
      for (Index i = query; i < p_.value_depth * width; i += width) store(sums + i, load(sums + i) * factor);
    }
    float* out = out_ + queries.begin * p_.out.row;
    transpose_floats(sums, width, out, p_.out.row, p_.value_depth, queries.end - queries.begin);
  }

  static constexpr float kNotMeasured = -1;

  const Attention& p_;
  const Offsets at_;
  float* const scratch_;
  ScoreMasks masks_;
  const float* const q_;
  float* const out_;
  // For each query: the greatest score so far, the sum of the weights, and what the last block scaled older sums by.
  Vec top_[kMostVectors], total_[kMostVectors], decay_[kMostVectors];
  // Their product bounds the scores.
  float query_bound_ = kNotMeasured, key_bound_ = kNotMeasured;
  bool values_are_tame_ = false;
};

}  // namespace

Index attention_scratch(const Attention& p) { return goes_by_rows(p) ? round_up(p.length, kLine) : Offsets(p).end; }

void attention(const Attention& p, float* scratch, Threads& threads) {
  const Index row_work = p.length * (p.depth + p.value_depth), scratch_each = attention_scratch(p);
  if (goes_by_rows(p)) {
    return each_matrix(p.batch, p.queries, 1, row_work, threads, [&](Index matrix, Range rows, int thread) {
      for (Index row = rows.begin; row < rows.end; ++row) attend_row(p, matrix, row, scratch + thread * scratch_each);
    });
  }
  // Blocks are even, since one of a single vector is bound by loads.
  const Index vectors = ceil_div(p.queries, kLanes), blocks = ceil_div(vectors, kMostVectors);
  const Index block_work = kBlockQueries * row_work;
  each_matrix(p.batch, blocks, blocks, block_work, threads, [&](Index matrix, Range own, int thread) {
    Head head(p, matrix, scratch + thread * scratch_each);
    each_stretch(threads, thread, own.begin, own.end, 1, block_work, [&](Index begin, Index end) {
      for (Index block = begin; block < end; ++block) {
        const Range range = share(vectors, block, blocks);
        head.attend({range.begin * kLanes, min(range.end * kLanes, p.queries)});
      }
    });
  });
}

}  // namespace pl::PL_ISA
