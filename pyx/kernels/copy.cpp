// Strided copies of any item size: transposes, slices, concatenation and broadcasts.
#include <initializer_list>

#include "loop.h"

namespace pl::PL_ISA {
namespace {

template <Index Size>
void copy_items(const Loop& loop, const char* from, char* to, Threads& threads) {
  const int row = loop.rank - 2, column = loop.rank - 1;
  const Index to_row = loop.strides[0][row] * Size, from_row = loop.strides[1][row] * Size;
  const Index to_step = loop.strides[0][column] * Size, from_step = loop.strides[1][column] * Size;
  each_block(loop, threads, [&](const Index* offsets, Index rows, Index columns) {
    char* target = to + offsets[0] * Size;
    const char* source = from + offsets[1] * Size;
    for (Index r = 0; r < rows; ++r, target += to_row, source += from_row) {
      if (Size == 4 && to_step == Size && from_step == 0) {
        const Vec item = splat(*reinterpret_cast<const float*>(source));
        each_vector(columns,
                    [&](Index i, auto access) PL_LAMBDA { access.put(reinterpret_cast<float*>(target) + i, item); });
      } else if (to_step != Size || from_step != Size) {
        for (Index i = 0; i < columns; ++i) std::memcpy(target + i * to_step, source + i * from_step, Size);
      } else if constexpr (Size % 4 == 0) {
        copy_floats(reinterpret_cast<const float*>(source), reinterpret_cast<float*>(target), columns * Size / 4);
      } else {
        std::memcpy(target, source, columns * Size);
      }
    }
  });
}

// If the source is contiguous along another axis than the target, moves that axis second to last and says so.
bool arrange_as_transpose(Loop& loop) {
  const int row = loop.rank - 2, column = loop.rank - 1;
  if (loop.strides[0][column] != 1 || loop.strides[1][column] == 1 || loop.strides[1][column] == 0) return false;
  for (int axis = 0; axis <= row; ++axis) {
    if (loop.strides[1][axis] != 1 || loop.dims[axis] == 1) continue;
    for (Index* values : {loop.dims + 0, loop.strides[0] + 0, loop.strides[1] + 0}) {
      const Index moved = values[axis];
      values[axis] = values[row];
      values[row] = moved;
    }
    return true;
  }
  return false;
}

// The usual channel shuffle, for which a square block would be mostly empty.
void interleave(const float* even, const float* odd, float* to, Index count) {
  each_vector(count, [&](Index i, auto access) PL_LAMBDA {
    const Index values = 2 * min(kLanes, count - i);
    Vec low, high;
    zip(access.get(even + i), access.get(odd + i), low, high);
    store(to + 2 * i, low, first_lanes(min(values, kLanes)));
    if (values > kLanes) store(to + 2 * i + kLanes, high, first_lanes(values - kLanes));
  });
}

}  // namespace

void transpose_floats(const float* from, Index from_stride, float* to, Index to_stride, Index rows, Index columns) {
  if (rows == 2 && to_stride == 2) return interleave(from, from + from_stride, to, columns);
  for (Index c = 0; c < columns; c += kLanes) {
    for (Index r = 0; r < rows; r += kLanes) {
      const Index height = min(kLanes, rows - r), width = min(kLanes, columns - c);
      const float* source = from + r * from_stride + c;
      float* target = to + c * to_stride + r;
      auto move = [&](auto read, auto write, Index reads, Index writes) PL_LAMBDA {
        Vec block[kLanes];
        PL_UNROLL
        for (int i = 0; i < kLanes; ++i) block[i] = i < reads ? read.get(source + i * from_stride) : splat(0);
        transpose(block);
        PL_UNROLL
        for (int i = 0; i < kLanes; ++i) {
          if (i < writes) write.put(target + i * to_stride, block[i]);
        }
      };
      if (height == kLanes && width == kLanes) {
        move(Whole{}, Whole{}, kLanes, kLanes);
      } else {
        move(Partial(width), Partial(height), height, width);
      }
    }
  }
}

void copy(const Loop& nest, Index item_size, const void* from, void* to, Threads& threads) {
  Loop loop = simplified(nest);
  if (item_size == 4 && arrange_as_transpose(loop)) {
    const Index to_stride = loop.strides[0][loop.rank - 2], from_stride = loop.strides[1][loop.rank - 1];
    each_block(loop, loop.dims[loop.rank - 1] <= kLanes ? 512 : 64, 64, threads,
               [&](const Index* offsets, Index rows, Index columns) {
                 transpose_floats(static_cast<const float*>(from) + offsets[1], from_stride,
                                  static_cast<float*>(to) + offsets[0], to_stride, columns, rows);
               });
    return;
  }
  const auto items = item_size == 1   ? copy_items<1>
                     : item_size == 2 ? copy_items<2>
                     : item_size == 4 ? copy_items<4>
                     : item_size == 8 ? copy_items<8>
                                      : copy_items<16>;
  items(loop, static_cast<const char*>(from), static_cast<char*>(to), threads);
}

}  // namespace pl::PL_ISA
