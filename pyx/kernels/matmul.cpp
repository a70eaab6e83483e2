// Products of two run-time tensors: batched matmul, and attention.
#include "gemm.h"
#include "row_product.h"

namespace pl::PL_ISA {
namespace {

constexpr Index kQueryBlock = 48;

Index batch_size(const Batch& batch) {
  Index size = 1;
  for (int axis = 0; axis < batch.rank; ++axis) size *= batch.dims[axis];
  return size;
}

float* matrix_at(const Matrices& matrices, const Batch& batch, Index index) {
  float* data = matrices.data;
  for (int axis = batch.rank - 1; axis >= 0; --axis) {
    data += index % batch.dims[axis] * matrices.batch[axis];
    index /= batch.dims[axis];
  }
  return data;
}

void pack(const float* data, const Matrices& layout, Index k, Index n, float* packed) {
  pack_matrix({data, 1, k, n, 0, layout.row, layout.column, nullptr}, packed);
}

void multiply(Index m, Index n, Index k, const float* a, Index lda, const float* packed, float* c, Index ldc,
              float alpha) {
  Gemm g{m, n, k, a, lda, packed, c, ldc, nullptr, 0, {}};
  g.epilogue.activation.scale = alpha;
  gemm_panels(g, {0, Panels(n).count});
}

// Calls body(matrix, rows, thread). Rows are shared only when there are too few matrices to go round.
template <class Body>
void each_matrix(const Batch& batch, Index rows, Index work_per_row, Threads& threads, const Body& body) {
  const Index count = batch_size(batch);
  Threads alone = kAlone;
  Threads& used = count * rows * work_per_row < 128 * 1024 ? alone : threads;
  const Index parts = clamp(ceil_div(used.count, count), 1, ceil_div(rows, 16));
  parallel(used, count * parts,
           [&](Index task, int thread) { body(task / parts, share(rows, task % parts, parts), thread); });
}

bool reads_in_place(const BatchedMatmul& p) { return is_read_in_place(p.b, p.m) && p.a.column == 1; }
bool reads_in_place(const Attention& p) {
  return is_read_in_place(p.keys, p.queries) && is_read_in_place(p.values, p.queries);
}

// A decoder's step: the keys and values of all earlier steps are read once, where they lie.
void attend_in_place(const Attention& p, Index index, Index query, float* scores) {
  const float* q = matrix_at(p.q, p.batch, index) + query * p.q.row;
  multiply_row(q, matrix_at(p.keys, p.batch, index), p.keys, p.depth, p.length, p.alpha, scores);
  if (p.mask.data) {
    const float* mask = matrix_at(p.mask, p.batch, index) + query * p.mask.row;
    each_vector(p.length, [&](Index i, auto access)
                              PL_LAMBDA { access.put(scores + i, access.get(scores + i) + access.get(mask + i)); });
  }
  softmax_row(scores, scores, p.length);
  float* out = matrix_at(p.out, p.batch, index) + query * p.out.row;
  multiply_row(scores, matrix_at(p.values, p.batch, index), p.values, p.length, p.value_depth, 1, out);
}

}  // namespace

Index matmul_scratch(const BatchedMatmul& p) {
  if (reads_in_place(p)) return 0;
  return round_up(packed_size(p.k, p.n) + (p.a.column == 1 ? 0 : p.m * p.k), kLine);
}

void matmul(const BatchedMatmul& p, float* scratch, Threads& threads) {
  each_matrix(p.batch, p.m, p.n * p.k, threads, [&](Index index, Range rows, int thread) {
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

Index attention_scratch(const Attention& p) {
  if (reads_in_place(p)) return round_up(p.length, kLine);
  const Index scores = kQueryBlock * (round_up(p.length, kLine) | kLine);
  return round_up(packed_size(p.depth, p.length) + packed_size(p.length, p.value_depth) + scores, kLine);
}

void attention(const Attention& p, float* scratch, Threads& threads) {
  const Index row_work = p.length * (p.depth + p.value_depth);
  each_matrix(p.batch, p.queries, row_work, threads, [&](Index index, Range rows, int thread) {
    if (reads_in_place(p)) {
      for (Index row = rows.begin; row < rows.end; ++row) {
        attend_in_place(p, index, row, scratch + thread * attention_scratch(p));
      }
      return;
    }
    float* keys = scratch + thread * attention_scratch(p);
    float* values = keys + packed_size(p.depth, p.length);
    float* scores = values + packed_size(p.length, p.value_depth);
    const Index stride = round_up(p.length, kLine) | kLine;
    pack(matrix_at(p.keys, p.batch, index), p.keys, p.depth, p.length, keys);
    pack(matrix_at(p.values, p.batch, index), p.values, p.length, p.value_depth, values);
    if (p.alpha != 1) activate_span({kIdentity, 0, 0, 0, 0, p.alpha, 0}, keys, keys, packed_size(p.depth, p.length));
    const float* q = matrix_at(p.q, p.batch, index);
    const float* mask = p.mask.data ? matrix_at(p.mask, p.batch, index) : nullptr;
    float* out = matrix_at(p.out, p.batch, index);
    each_stretch(threads, thread, rows.begin, rows.end, kQueryBlock, row_work, [&](Index from, Index to) {
      for (Index begin = from; begin < to; begin += kQueryBlock) {
        const Index m = min(kQueryBlock, to - begin);
        Gemm g{m, p.length, p.depth, q + begin * p.q.row, p.q.row, keys, scores, stride, nullptr, p.mask.row, {}};
        g.epilogue.activation.scale = 1;
        if (mask) g.residual = mask + begin * p.mask.row;
        gemm_panels(g, {0, Panels(p.length).count});
        for (Index r = 0; r < m; ++r) softmax_row(scores + r * stride, scores + r * stride, p.length);
        multiply(m, p.value_depth, p.length, scores, stride, values, out + begin * p.out.row, p.out.row, 1);
      }
    });
  });
}

}  // namespace pl::PL_ISA
