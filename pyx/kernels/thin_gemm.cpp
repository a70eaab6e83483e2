// A GEMM with one to four columns, as the last layer of a detector or a segmenter has.
#include "gemm.h"
#include "row_product.h"

namespace pl::PL_ISA {
namespace {

// A vector of results is kLanes / Columns rows, of which the first t.last_lanes columns count.
template <int Columns>
void multiply_columns(const Tile& t, Index rows) {
  constexpr int kRows = kLanes / Columns;
  const Index n = t.last_lanes;
  alignas(64) float columns[Columns][kMaxDepth], start[kLanes];
  for (Index k = 0; k < round_up(t.k, kLanes); ++k) {
    for (int j = 0; j < Columns; ++j) columns[j][k] = k < t.k ? t.b[k * kLanes + j] : 0;
  }
  for (int lane = 0; lane < kLanes; ++lane) start[lane] = t.bias ? t.bias[lane % Columns] : 0;
  const bool plain = n == Columns && t.ldc == n && !t.accumulate && !t.residual;
  for (Index done = 0; done < rows;) {
    // The last step overlaps the one before, and stores only its new rows.
    const Index first = min(done, rows - kRows);
    Vec sums[kLanes];
    PL_UNROLL
    for (int i = 0; i < kLanes; ++i) sums[i] = splat(0);
    each_vector(t.k, [&](Index k, auto access) PL_LAMBDA {
      const float* a = t.a + first * t.lda + k;
      PL_UNROLL
      for (int r = 0; r < kRows; ++r, a += t.lda) {
        const Vec values = access.get(a);
        PL_UNROLL
        for (int j = 0; j < Columns; ++j)
          sums[r * Columns + j] = fma(values, load(columns[j] + k), sums[r * Columns + j]);
      }
    });
    alignas(64) float results[kLanes];
    store(plain ? t.c + first * n : results, sum_each(sums) + load(start));
    for (Index r = done; !plain && r < first + kRows; ++r) {
      for (Index j = 0; j < n; ++j) {
        float& c = t.c[r * t.ldc + j];
        c = results[(r - first) * Columns + j] + (t.accumulate ? c : 0) + (t.residual ? t.residual[r * t.ldr + j] : 0);
      }
    }
    done = first + kRows;
  }
}

}  // namespace

void multiply_thin(const Tile& tile, Index rows) {
  (tile.last_lanes == 1   ? multiply_columns<1>
   : tile.last_lanes == 2 ? multiply_columns<2>
                          : multiply_columns<4>)(tile, rows);
}

}  // namespace pl::PL_ISA
