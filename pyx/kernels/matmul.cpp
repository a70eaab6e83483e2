// The product of two run-time tensors.
#include "batches.h"
#include "gemm.h"
#include "row_product.h"

namespace pl::PL_ISA {
namespace {

void pack(const float* data, const Matrices& layout, Index k, Index n, float* packed) {
  pack_matrix({data, 1, k, n, 0, layout.row, layout.column, nullptr}, packed);
}

void multiply(Index m, Index n, Index k, const float* a, Index lda, const float* packed, float* c, Index ldc,
              float alpha) {
  Gemm g{m, n, k, a, lda, packed, c, ldc, nullptr, 0, {}};
  g.epilogue.activation.scale = alpha;
  gemm_panels(g, {0, Panels(n).count});
}

bool reads_in_place(const BatchedMatmul& p) {
  return p.m <= kMostRowsUnpacked && has_unit_stride(p.b) && p.a.column == 1;
}

}  // namespace

Index matmul_scratch(const BatchedMatmul& p) {
  if (reads_in_place(p)) return 0;
  return round_up(packed_size(p.k, p.n) + (p.a.column == 1 ? 0 : p.m * p.k), kLine);
}

void matmul(const BatchedMatmul& p, float* scratch, Threads& threads) {
  each_matrix(p.batch, p.m, ceil_div(p.m, 16), p.n * p.k, threads, [&](Index index, Range rows, int thread) {
    if (reads_in_place(p)) {
      for (Index row = rows.begin; row < rows.end; ++row) {
        const float* a = matrix_at(p.a, p.batch, index) + row * p.a.row;
        float* c = matrix_at(p.c, p.batch, index) + row * p.c.row;
        multiply_row(a, matrix_at(p.b, p.batch, index), p.b, p.k, p.n, p.alpha, c);
      }
      return;
    }
    float* packed = scratch + thread * matmul_scratch(p);
    const Index m = rows.end - rows.begin;
    const float* a = matrix_at(p.a, p.batch, index) + rows.begin * p.a.row;
    Index lda = p.a.row;
    if (p.a.column != 1) {
      float* upright = packed + packed_size(p.k, p.n);
      transpose_floats(a, p.a.column, upright, p.k, p.k, m);
      a = upright;
      lda = p.k;
    }
    pack(matrix_at(p.b, p.batch, index), p.b, p.k, p.n, packed);
    float* c = matrix_at(p.c, p.batch, index) + rows.begin * p.c.row;
    each_stretch(threads, thread, 0, m, kRowsWorthTheWeights, double(p.n) * p.k, [&](Index begin, Index end) {
      multiply(end - begin, p.n, p.k, a + begin * lda, lda, packed, c + begin * p.c.row, p.c.row, p.alpha);
    });
  });
}

}  // namespace pl::PL_ISA
