// Walking a batch of matrices.
#pragma once

#include "common.h"
#include "transformer.h"

namespace pl::PL_ISA {

inline Index batch_size(const Batch& batch) {
  Index size = 1;
  for (int axis = 0; axis < batch.rank; ++axis) size *= batch.dims[axis];
  return size;
}

inline float* matrix_at(const Matrices& matrices, const Batch& batch, Index index) {
  float* data = matrices.data;
  for (int axis = batch.rank - 1; axis >= 0; --axis) {
    data += index % batch.dims[axis] * matrices.batch[axis];
    index /= batch.dims[axis];
  }
  return data;
}

// Calls body(matrix, rows, thread). Rows are shared, in `most_parts` at most, only when there are too few matrices to
// go round.
template <class Body>
void each_matrix(const Batch& batch, Index rows, Index most_parts, Index work_per_row, Threads& threads,
                 const Body& body) {
  const Index count = batch_size(batch);
  Threads alone = kAlone;
  Threads& used = count * rows * work_per_row < 128 * 1024 ? alone : threads;
  const Index parts = clamp(ceil_div(used.count, count), 1, most_parts);
  parallel(used, count * parts,
           [&](Index task, int thread) { body(task / parts, share(rows, task % parts, parts), thread); });
}

}  // namespace pl::PL_ISA
