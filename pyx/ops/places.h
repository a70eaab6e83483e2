// Turning indices into places, which are checked offsets in items, and reading or writing the blocks that start there.
#pragma once

#include "../engine/broadcast.h"
#include "scalars.h"

namespace pl {

inline int refuse_index(Index index, Index axis, Index size) {
  return fail("index {} is out of bounds for axis {} with size {}", index, axis, size);
}

// Moves each place along one axis of `shape`, by every `step`th item of `index`. A negative one counts from the end.
inline int move_places(Index* places, Index count, const Value& index, Index first, Index step, const Dims& shape,
                       Index axis) {
  const Index size = shape[axis], stride = shape.product(axis + 1);
  for (Index at = 0; at < count; ++at) {
    const Index position = index_at(index, first + at * step);
    if (position < -size || position >= size) return refuse_index(position, axis, size);
    places[at] += (position < 0 ? position + size : position) * stride;
  }
  return 0;
}

inline int places_on_axis(Index* places, const Value& index, const Dims& shape, Index axis) {
  std::fill_n(places, index.size, 0);
  return move_places(places, index.size, index, 0, 1, shape, axis);
}

// The last axis of `index` holds coordinates on the leading axes of `shape`.
inline int places_at_coordinates(Index* places, const Value& index, const Dims& shape) {
  const Index count = index.shape.product(0, -1), depth = index.shape[-1];
  std::fill_n(places, count, 0);
  for (Index axis = 0; axis < depth; ++axis) {
    if (move_places(places, count, index, axis, depth, shape, axis) < 0) return -1;
  }
  return 0;
}

// The places of every position of `shape`, in order, for such strides.
inline void places_of_grid(Index* places, const Dims& shape, const Dims& strides) {
  if (shape.count(0)) return;
  places[0] = 0;
  for (Index axis = shape.rank - 1, done = 1; axis >= 0; done *= shape[axis--]) {
    for (Index position = 1; position < shape[axis]; ++position) {
      for (Index at = 0; at < done; ++at) places[position * done + at] = places[at] + position * strides[axis];
    }
  }
}

// Each item of `index` gives its position on `axis`, and keeps its own on the others.
inline int places_along_axis(Index* places, const Value& index, const Dims& shape, Index axis) {
  if (index.size == 0) return 0;
  for (Index other = 0; other < shape.rank; ++other) {
    if (other != axis && index.shape[other] > shape[other]) return refuse_index(shape[other], other, shape[other]);
  }
  Dims strides = dense_strides(shape);
  strides[axis] = 0;
  places_of_grid(places, index.shape, strides);
  return move_places(places, index.size, index, 0, 1, shape, axis);
}

constexpr Index kMaskBlock = 64;

// The fixed count lets compilers make vector code.
inline Index count_in_block(const char* flags) {
  uint8_t count = 0;
  for (Index at = 0; at < kMaskBlock; ++at) count += flags[at] != 0;
  return count;
}

inline Index count_true(const Value& mask) {
  Index count = 0, at = 0;
  for (; at + kMaskBlock <= mask.size; at += kMaskBlock) count += count_in_block(mask.data + at);
  for (; at < mask.size; ++at) count += mask.data[at] != 0;
  return count;
}

// `count` is that of the mask's true items, each of which stands for `block` items.
inline void places_of_true(Index* places, Index count, const Value& mask, Index block) {
  const char* flags = mask.data;
  // The caller's array may change meanwhile, and no place may then be left wild.
  std::fill_n(places, count, 0);
  for (Index first = 0, found = 0; found < count && first < mask.size; first += kMaskBlock) {
    const Index end = std::min(first + kMaskBlock, mask.size);
    if (end == first + kMaskBlock && count_in_block(flags + first) == 0) continue;
    for (Index at = first; at < end && found < count; ++at) {
      places[found] = at * block;
      found += flags[at] != 0;
    }
  }
}

inline void read_blocks(const char* x, Index item_size, const Index* places, Index count, Index block, char* out) {
  with_size(block * item_size, [=](auto bytes) {
    for (Index at = 0; at < count; ++at) std::memcpy(out + at * bytes, x + places[at] * item_size, bytes);
  });
}

inline void write_blocks(Value& out, const Index* places, Index count, Index block, const char* values) {
  with_size(block * out.item_size, [=, data = out.data, item_size = out.item_size](auto bytes) {
    for (Index at = 0; at < count; ++at) std::memcpy(data + places[at] * item_size, values + at * bytes, bytes);
  });
}

// Makes `result` a dense tensor of `shape` from `x`, whose shape is taken as `own`. An axis of 1 repeats, and a
// longer one is cut.
inline int spread(const Value& x, const Dims& own, const Dims& shape, Value& result, const Kernels& kernels,
                  Threads& threads) {
  if (result.describe(shape, x.dtype) < 0) return -1;
  result.data = x.data;
  if (result.size == 0 || (repeated(1, shape.rank - own.rank) + own) == shape) return 0;
  if (result.allocate() < 0) return -1;
  Loop loop;
  loop_over(loop, result);
  read_broadcast(loop, 1, x, own);
  kernels.copy(loop, x.item_size, x.data, result.data, threads);
  return 0;
}

}  // namespace pl
