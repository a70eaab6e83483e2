#include "row_product.h"

namespace pl::PL_ISA {
namespace {

// Enough independent sums to hide the latency of a multiply-add.
constexpr int kChains = 4;

// The matrix's rows are contiguous: `Vectors` vectors of the result are sums of those rows, weighted.
template <int Vectors, class Access>
PL_INLINE void sum_rows(const float* row, const float* matrix, Index stride, Index k, float alpha, float* out,
                        Access access) {
  constexpr int kRowsAtOnce = kChains / Vectors;
  Vec sums[kChains];
  PL_UNROLL
  for (int chain = 0; chain < kChains; ++chain) sums[chain] = splat(0);
  auto add_row = [&](Index at, int turn) PL_LAMBDA {
    PL_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      Vec& sum = sums[turn * Vectors + v];
      sum = fma(splat(row[at]), access.get(matrix + at * stride + v * kLanes), sum);
    }
  };
  Index at = 0;
  for (; at + kRowsAtOnce <= k; at += kRowsAtOnce) {
    PL_UNROLL
    for (int turn = 0; turn < kRowsAtOnce; ++turn) add_row(at + turn, turn);
  }
  for (; at < k; ++at) add_row(at, 0);
  PL_UNROLL
  for (int chain = Vectors; chain < kChains; ++chain) sums[chain % Vectors] = sums[chain % Vectors] + sums[chain];
  PL_UNROLL
  for (int v = 0; v < Vectors; ++v) access.put(out + v * kLanes, sums[v] * splat(alpha));
}

void by_rows(const float* row, const float* matrix, Index stride, Index k, Index n, float alpha, float* out) {
  Index done = 0;
  for (; done + 4 * kLanes <= n; done += 4 * kLanes)
    sum_rows<4>(row, matrix + done, stride, k, alpha, out + done, Whole{});
  for (; done + 2 * kLanes <= n; done += 2 * kLanes)
    sum_rows<2>(row, matrix + done, stride, k, alpha, out + done, Whole{});
  each_vector(n - done, [&](Index i, auto access) PL_LAMBDA {
    sum_rows<1>(row, matrix + done + i, stride, k, alpha, out + done + i, access);
  });
}

// The matrix's columns are contiguous: each lane of the result is a dot product.
void by_columns(const float* row, const float* matrix, Index stride, Index k, Index n, float alpha, float* out) {
  each_vector(n, [&](Index first, auto write) PL_LAMBDA {
    const Index last = min(kLanes, n - first) - 1;
    Vec sums[kLanes];
    PL_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] = splat(0);
    each_vector(k, [&](Index at, auto read) PL_LAMBDA {
      const Vec values = read.get(row + at);
      const float* column = matrix + first * stride + at;
      PL_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        sums[lane] = fma(values, read.get(column), sums[lane]);
        // Lanes past the end repeat the last column.
        column += lane < last ? stride : 0;
      }
    });
    write.put(out + first, sum_each(sums) * splat(alpha));
  });
}

}  // namespace

void multiply_row(const float* row, const float* matrix, const Matrices& layout, Index k, Index n, float alpha,
                  float* out) {
  const bool has_contiguous_columns = layout.row == 1 && (layout.column != 1 || n == 1);
  if (has_contiguous_columns) return by_columns(row, matrix, layout.column, k, n, alpha, out);
  by_rows(row, matrix, layout.row, k, n, alpha, out);
}

}  // namespace pl::PL_ISA
