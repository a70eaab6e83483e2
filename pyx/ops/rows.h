// Applying a function item by item to broadcast tensors of any data type. Float arithmetic has SIMD kernels instead.
#pragma once

#include <utility>

#include "scalars.h"

namespace pl {

// One row of an input. A step of 0 repeats its first item.
struct Row {
  const char* data;
  Index step;
};

using RowKernel = void (*)(const Row* inputs, char* out, Index count);

// A bool in a file may be any byte.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

// Compilers make vector code of a loop with a fixed count, even at -O2.
constexpr Index kBlock = 32;

template <class T>
struct RowReader {
  const Stored<T>* items;
  Index step;
  Stored<T> repeats[kBlock];

  RowReader(const Row& row) : items(reinterpret_cast<const Stored<T>*>(row.data)), step(row.step) {}
  void prepare_blocks() {
    if (step == 0) items = std::fill_n(repeats, kBlock, *items) - kBlock;
  }
};

template <class Function, class... Inputs>
void map_readers(char* target, Index count, RowReader<Inputs>... inputs) {
  using Out = Stored<decltype(Function()(Inputs()...))>;
  Out* out = reinterpret_cast<Out*>(target);
  if (count >= kBlock) (inputs.prepare_blocks(), ...);
  for (; count >= kBlock; count -= kBlock, out += kBlock) {
    Out block[kBlock];
    for (Index at = 0; at < kBlock; ++at) block[at] = Function()(Inputs(inputs.items[at])...);
    std::memcpy(out, block, sizeof block);
    ((inputs.items += kBlock * inputs.step), ...);
  }
  for (Index at = 0; at < count; ++at) out[at] = Function()(Inputs(inputs.items[at * inputs.step])...);
}

template <class Function, class... Inputs, size_t... Position>
void map_positions(const Row* inputs, char* out, Index count, std::index_sequence<Position...>) {
  map_readers<Function, Inputs...>(out, count, inputs[Position]...);
}

// The RowKernel of a function object.
template <class Function, class... Inputs>
void map_row(const Row* inputs, char* out, Index count) {
  map_positions<Function, Inputs...>(inputs, out, count, std::index_sequence_for<Inputs...>());
}

template <class To>
struct Convert {
  template <class From>
  To operator()(From number) const { return converted<To>(number); }
};

template <class Choose>
RowKernel for_castable(int dtype, const Choose& choose) {
  switch (dtype) {
    case kBool: return choose(bool());
    case kUint8: return choose(uint8_t());
    case kInt32: return choose(int32_t());
    case kInt64: return choose(int64_t());
    case kFloat32: return choose(float());
    case kFloat64: return choose(double());
    default: return nullptr;
  }
}

// Here and in functions.h, a kernel is null if there is none for the data type.
inline RowKernel cast_kernel(int from, int to) {
  return for_castable(from, [&](auto source) {
    using From = decltype(source);
    return for_castable(to, [](auto target) -> RowKernel { return map_row<Convert<decltype(target)>, From>; });
  });
}

inline void map_items(RowKernel kernel, const char* x, char* out, Index count) {
  const Row row{x, 1};
  kernel(&row, out, count);
}

// Calls a RowKernel on each row of a dense result. An input of another data type is first cast into scratch memory.
class Mapping {
 public:
  Index scratch_floats = 0;

  void start(RowKernel kernel, const Dims& shape) {
    kernel_ = kernel, shape_ = shape, count_ = 0, scratch_floats = 0, possible_ = kernel;
  }

  // `aligned` is the input's shape as it broadcasts, and `dtype` is what the kernel takes.
  void add(const Value* tensor, const Dims& aligned, int dtype) {
    Input& input = inputs_[count_++];
    input.tensor = tensor, input.item_size = item_size_of(dtype), input.cast = nullptr;
    input.strides = repeated(0, shape_.rank);
    for (Index axis = -1, stride = 1; axis >= -aligned.rank; stride *= aligned[axis--]) {
      if (aligned[axis] != 1) input.strides[axis] = stride;
    }
    if (tensor->dtype == dtype) return;
    input.cast = cast_kernel(tensor->dtype, dtype), input.scratch_offset = scratch_floats;
    scratch_floats += 2 * tensor->size;
    possible_ = possible_ && input.cast;
  }

  // Joins the axes that every input steps through evenly. False if a kernel is lacking.
  bool finish() {
    for (Index axis = shape_.rank - 1; axis >= 0; --axis) {
      const bool is_last = axis == shape_.rank - 1;
      bool joins = !is_last;
      for (int at = 0; joins && at < count_; ++at) {
        joins = inputs_[at].strides[axis] == shape_[axis + 1] * inputs_[at].strides[axis + 1];
      }
      if (!joins && shape_[axis] != 1) continue;
      if (!is_last) shape_[axis + 1] *= shape_[axis];
      shape_.erase(axis);
      for (int at = 0; at < count_; ++at) inputs_[at].strides.erase(axis);
    }
    if (shape_.rank == 0) {
      shape_.push(1);
      for (int at = 0; at < count_; ++at) inputs_[at].strides.push(0);
    }
    return possible_;
  }

  void run(Value& out, float* scratch) const {
    Row rows[kMostInputs];
    for (int at = 0; at < count_; ++at) {
      const Input& input = inputs_[at];
      rows[at] = {input.tensor->data, input.strides[-1]};
      if (!input.cast) continue;
      char* cast = reinterpret_cast<char*>(scratch + input.scratch_offset);
      map_items(input.cast, rows[at].data, cast, input.tensor->size);
      rows[at].data = cast;
    }
    char* target = out.data;
    walk(0, rows, target, out.item_size);
  }

 private:
  static constexpr int kMostInputs = 3;

  void walk(Index axis, const Row* first, char*& out, Index item_size) const {
    if (axis == shape_.rank - 1) {
      kernel_(first, out, shape_[axis]);
      out += shape_[axis] * item_size;
      return;
    }
    Row rows[kMostInputs];
    for (Index position = 0; position < shape_[axis]; ++position) {
      for (int at = 0; at < count_; ++at) {
        rows[at] = {first[at].data + position * inputs_[at].strides[axis] * inputs_[at].item_size, first[at].step};
      }
      walk(axis + 1, rows, out, item_size);
    }
  }

  struct Input {
    const Value* tensor;
    Dims strides;
    Index item_size, scratch_offset;
    RowKernel cast;
  };

  RowKernel kernel_ = nullptr;
  Dims shape_;
  Input inputs_[kMostInputs];
  int count_ = 0;
  bool possible_ = false;
};

}  // namespace pl
