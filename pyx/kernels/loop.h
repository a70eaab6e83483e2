// Walking a strided loop nest over threads, two axes at a time.
#pragma once

#include "common.h"

namespace pl::PL_ISA {

// Drops axes of size 1, and joins axes that every operand steps through evenly. The result has rank 2 or more.
inline Loop simplified(const Loop& loop) {
  Loop result{};
  auto append = [&](Index size, auto stride_of) {
    result.dims[result.rank] = size;
    for (int operand = 0; operand < 3; ++operand) result.strides[operand][result.rank] = stride_of(operand);
    ++result.rank;
  };
  for (int axis = 0; axis < loop.rank; ++axis) {
    Index size = loop.dims[axis];
    if (size == 1) continue;
    bool joins = result.rank > 0;
    for (int operand = 0; joins && operand < 3; ++operand) {
      joins = result.strides[operand][result.rank - 1] == size * loop.strides[operand][axis];
    }
    if (joins) size *= result.dims[--result.rank];
    append(size, [&](int operand) { return loop.strides[operand][axis]; });
  }
  if (result.rank == 0) append(1, [](int) { return Index(1); });
  if (result.rank == 1) {
    append(result.dims[0], [&](int operand) { return result.strides[operand][0]; });
    result.dims[0] = 1;
  }
  return result;
}

// Calls body(offsets, rows, columns) on blocks of the last two axes that together cover the loop.
template <class Body>
void each_block(const Loop& loop, Index max_rows, Index max_columns, Threads& threads, const Body& body) {
  const int row_axis = loop.rank - 2, column_axis = loop.rank - 1;
  const Index rows = loop.dims[row_axis], columns = loop.dims[column_axis];
  const Index row_step = min(rows, max_rows), column_step = min(columns, max_columns);
  Index counts[kMaxRank], steps[kMaxRank], blocks = 1;
  for (int axis = 0; axis < loop.rank; ++axis) {
    steps[axis] = axis == row_axis ? row_step : axis == column_axis ? column_step : 1;
    counts[axis] = ceil_div(loop.dims[axis], steps[axis]);
    blocks *= counts[axis];
  }
  parallel_range(threads, blocks, row_step * column_step, [&](Index begin, Index end) {
    Index at[kMaxRank], rest = begin;
    for (int axis = column_axis; axis >= 0; --axis) {
      at[axis] = rest % counts[axis] * steps[axis];
      rest /= counts[axis];
    }
    for (Index block = begin; block < end; ++block) {
      Index offsets[3] = {};
      for (int axis = 0; axis < loop.rank; ++axis) {
        for (int operand = 0; operand < 3; ++operand) offsets[operand] += at[axis] * loop.strides[operand][axis];
      }
      body(offsets, min(row_step, rows - at[row_axis]), min(column_step, columns - at[column_axis]));
      for (int axis = column_axis; axis >= 0 && (at[axis] += steps[axis]) >= loop.dims[axis]; --axis) at[axis] = 0;
    }
  });
}

// The same, in blocks that fit L1.
template <class Body>
void each_block(const Loop& loop, Threads& threads, const Body& body) {
  constexpr Index kBlock = 2048;
  each_block(loop, max(1, kBlock / loop.dims[loop.rank - 1]), kBlock, threads, body);
}

}  // namespace pl::PL_ISA
