// Adding borders to a tensor of any data type. A negative border cuts.
#pragma once

#include "scalars.h"

namespace pl {

enum BorderMode { kConstantBorder, kReflectedBorder, kEdgeBorder, kCircularBorder };

class Padding {
 public:
  int mode = kConstantBorder;
  char item[kLargestItem];
  // The border at the start of each axis.
  Dims before;

  void plan(const Value& x, const Dims& padded) {
    shape_ = x.shape, padded_ = padded, item_size_ = x.item_size;
    strides_ = dense_strides(shape_), padded_strides_ = dense_strides(padded_);
    // The axes after the last one with a border move as one block.
    last_ = shape_.rank - 1;
    while (last_ > 0 && before[last_] == 0 && padded_[last_] == shape_[last_]) --last_;
  }

  void run(const char* x, char* out) const { pad_axis(0, x, out); }

 private:
  // For a position outside an axis of `size`.
  Index source_of(Index position, Index size) const {
    if (mode == kEdgeBorder) return position < 0 ? 0 : size - 1;
    if (mode == kReflectedBorder) return position < 0 ? -position : 2 * (size - 1) - position;
    return (position % size + size) % size;
  }

  void pad_axis(Index axis, const char* x, char* out) const {
    const Index step = strides_[axis] * item_size_, out_step = padded_strides_[axis] * item_size_;
    const Index size = shape_[axis], length = padded_[axis], shift = before[axis];
    auto copy = [&](Index to, Index from, Index count) {
      if (axis == last_) {
        with_size(count * step, [&](auto bytes) { std::memcpy(out + to * out_step, x + from * step, bytes); });
        return;
      }
      for (Index at = 0; at < count; ++at) pad_axis(axis + 1, x + (from + at) * step, out + (to + at) * out_step);
    };
    auto border = [&](Index begin, Index end) {
      if (begin == end) return;
      if (mode == kConstantBorder) {
        return fill_items(out + begin * out_step, (end - begin) * padded_strides_[axis], item, item_size_);
      }
      for (Index at = begin; at < end; ++at) copy(at, source_of(at - shift, size), 1);
    };
    const Index first = std::clamp<Index>(shift, 0, length), last = std::clamp<Index>(shift + size, first, length);
    border(0, first);
    if (first < last) copy(first, first - shift, last - first);
    border(last, length);
  }

  Dims shape_, padded_, strides_, padded_strides_;
  Index item_size_ = 1, last_ = 0;
};

}  // namespace pl
