// The register tile of a paired product.
#include "gemm_tile.h"
#include "paired.h"

namespace pl::PL_ISA {
namespace {

// The rest of what a tile needs, from its first row and its first column.
struct Pairing {
  const float *values, *row_sizes, *row_offsets;
  Index chunk_stride;
  const float *column_sizes, *corrections;
};

// The order and the very instructions matter here. On Zen 4 the floating-point broadcast of 512 bits takes a turn on an
// adder, which loses most of the gain, and the integer one takes none.
#if defined(__AVX512F__)
PL_INLINE Vec broadcast(const float& x) {
  Vec result;
  asm volatile("vpbroadcastd %1, %0" : "=v"(result.v) : "m"(x));
  return result;
}

PL_INLINE void add_product(Vec& sum, Vec a, Vec b) {
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.v) : "v"(a.v), "v"(b.v));
}

PL_INLINE Vec sum_of(Vec a, Vec b) {
  Vec result;
  asm volatile("vaddps %2, %1, %0" : "=v"(result.v) : "v"(a.v), "v"(b.v));
  return result;
}
#else
PL_INLINE Vec broadcast(const float& x) { return splat(x); }
PL_INLINE void add_product(Vec& sum, Vec a, Vec b) { sum = fma(a, b, sum); }
PL_INLINE Vec sum_of(Vec a, Vec b) { return a + b; }
#endif

template <int Rows, int Vectors>
PL_INLINE void add_term(Vec (&sums)[Rows * Vectors], const float* a, const float* b) {
  Vec weights[Vectors];
  PL_UNROLL
  for (int v = 0; v < Vectors; ++v) weights[v] = load(b + v * kLanes);
  PL_UNROLL
  for (int r = 0; r < Rows; ++r) {
    const Vec value = broadcast(a[r * kChunk]);
    PL_UNROLL
    for (int v = 0; v < Vectors; ++v) add_product(sums[r * Vectors + v], value, weights[v]);
  }
}

template <int Rows, int Vectors>
PL_INLINE void add_pair(Vec (&sums)[Rows * Vectors], const float* a, const float* b) {
  Vec b0[Vectors], b1[Vectors];
  PL_UNROLL
  for (int v = 0; v < Vectors; ++v) b0[v] = load(b + v * kLanes), b1[v] = load(b + (Vectors + v) * kLanes);
  PL_UNROLL
  for (int r = 0; r < Rows; ++r) {
    const Vec a0 = broadcast(a[r * kChunk]), a1 = broadcast(a[r * kChunk + kRun]);
    PL_UNROLL
    for (int v = 0; v < Vectors; ++v) add_product(sums[r * Vectors + v], sum_of(a0, b1[v]), sum_of(a1, b0[v]));
  }
}

// Runs `count` tiles, and leaves `t` and `p` at the row after them.
template <int Rows, int Vectors, bool Plain>
void multiply_paired_tiles(Tile& t, Pairing& p, Index count) {
  constexpr Index kWidth = Vectors * kLanes;
  const Index steps = ceil_div(t.k, 3);
  for (; count > 0; --count) {
    Vec sums[Rows * Vectors];
    PL_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Vec start = Plain ? splat(0) : load(p.corrections + v * kLanes);
      PL_UNROLL
      for (int r = 0; r < Rows; ++r) sums[r * Vectors + v] = start;
    }

    const float *b = t.b, *chunk = p.values;
    const float *first_ahead = t.ahead[0].at, *second_ahead = t.ahead[1].at;
    const Index first_step = t.ahead[0].step, second_step = t.ahead[1].step;
    Index left = steps;
    do {
      const float *a = chunk, *end = chunk + min(left, kRun);
      do {
        prefetch(first_ahead);
        prefetch(second_ahead);
        first_ahead += first_step;
        second_ahead += second_step;
        if constexpr (Plain) {
          add_term<Rows, Vectors>(sums, a, b);
          add_term<Rows, Vectors>(sums, a + kRun, b + kWidth);
        } else {
          add_pair<Rows, Vectors>(sums, a, b);
        }
        add_term<Rows, Vectors>(sums, a + 2 * kRun, b + 2 * kWidth);
        b += 3 * kWidth;
      } while (++a != end);
      chunk += p.chunk_stride;
      left -= kRun;
    } while (left > 0);
    t.ahead[0].at = first_ahead;
    t.ahead[1].at = second_ahead;

    PL_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Vec size = broadcast(p.row_sizes[r]), offset = broadcast(p.row_offsets[r]);
      PL_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r * Vectors + v] = fma(sums[r * Vectors + v], size, offset);
    }
    PL_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Vec size = load(p.column_sizes + v * kLanes), bias = t.bias ? load(t.bias + v * kLanes) : splat(0);
      PL_UNROLL
      for (int r = 0; r < Rows; ++r) sums[r * Vectors + v] = fma(sums[r * Vectors + v], size, bias);
    }
    finish_tile<Rows, Vectors>(t, sums);
    p.values += Rows * kChunk;
    p.row_sizes += Rows;
    p.row_offsets += Rows;
  }
}

template <int Vectors>
void multiply_paired_rows(Tile& tile, Pairing& pairing, Index rows) {
  each_tile_height<paired_tile_rows(Vectors)>(rows, [&](auto height, Index count) PL_LAMBDA {
    multiply_paired_tiles<decltype(height)::value, Vectors, false>(tile, pairing, count);
  });
}

}  // namespace

void PairedRows::multiply(Tile& tile, Index column, int vectors) const {
  Pairing pairing{values_, sizes_, offsets_, chunk_stride(rows_), column_sizes_ + column, corrections_ + column};
  with_constant<kMaxPanelVectors>(vectors, [&](auto width) PL_LAMBDA {
    constexpr int kVectors = decltype(width)::value;
    if constexpr (kCanPair && kVectors > 1) {
      Index begin = 0;
      for (Index row = 0; any_plain_ && row < rows_; ++row) {
        if (!plain_[row]) continue;
        multiply_paired_rows<kVectors>(tile, pairing, row - begin);
        multiply_paired_tiles<1, kVectors, true>(tile, pairing, 1);
        begin = row + 1;
      }
      multiply_paired_rows<kVectors>(tile, pairing, rows_ - begin);
    }
  });
}

}  // namespace pl::PL_ISA
