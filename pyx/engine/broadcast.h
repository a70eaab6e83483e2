// Paddle's broadcasting, where attribute `axis` says where the operand of lower rank starts.
#pragma once

#include "value.h"

namespace pl {

// Brings both shapes to one rank, so that NumPy's rule applies.
inline int align_shapes(Dims& x, Dims& y, Index axis) {
  if (x.rank < y.rank) return align_shapes(y, x, axis);
  const Index spare = x.rank - y.rank;
  if (spare == 0) return 0;
  const Index start = y.rank == 0 ? 0 : axis < 0 ? spare + axis + 1 : axis;
  // Fluid let trailing dims of 1 hang over the end.
  while (start + y.rank > x.rank && y.rank > 0 && !differ(y[-1], 1)) --y.rank;
  if (start < 0 || start > x.rank - y.rank) return fail("shape {} does not fit into {} at axis {}", y, x, axis);
  y = repeated(1, start) + y + repeated(1, x.rank - y.rank - start);
  return 0;
}

// NumPy's rule, for shapes of any ranks.
inline int broadcast(const Dims& x, const Dims& y, Dims& result) {
  Dims shape = x.rank < y.rank ? y : x;
  for (Index axis = -std::min(x.rank, y.rank); axis < 0; ++axis) {
    const Index a = x[axis], b = y[axis];
    if (a != 1 && b != 1 && differ(a, b)) return fail("shapes {} and {} do not broadcast", x, y);
    // Of two unknown sizes, either may turn out to be 1.
    shape[axis] = a == 1 ? b : b == 1 || a == b || known(a) ? a : known(b) ? b : kUnknown;
  }
  result = shape;
  return 0;
}

// Starts a loop over the items of its output.
inline void loop_over(Loop& loop, const Value& out) {
  const Dims strides = out.strides();
  loop.rank = out.shape.rank;
  for (int axis = 0; axis < loop.rank; ++axis) {
    loop.dims[axis] = out.shape[axis];
    loop.strides[0][axis] = strides[axis];
    loop.strides[1][axis] = loop.strides[2][axis] = 0;
  }
}

// Has `operand` of the loop read `x`, whose shape is `aligned` once dims of 1 are added. Dims of 1 broadcast.
inline void read_broadcast(Loop& loop, int operand, const Value& x, const Dims& aligned) {
  const Dims strides = aligned == x.shape ? x.strides() : dense_strides(aligned);
  for (int axis = -aligned.rank; axis < 0; ++axis) {
    loop.strides[operand][loop.rank + axis] = aligned[axis] == 1 ? 0 : strides[axis];
  }
}

}  // namespace pl
