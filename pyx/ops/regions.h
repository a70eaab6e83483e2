// Reading and checking the operands of the detection operators, as _operands.py does for those in NumPy.
#pragma once

#include "engine/value.h"

namespace pl {

inline bool fits(Index, const char*) { return true; }
inline bool fits(Index size, Index expected) { return !differ(size, expected); }

// Fails unless the tensor has these dimensions. A letter stands for any size.
template <class... Sizes>
int shaped(const char* slot, const Tensor* tensor, Sizes... sizes) {
  int axis = 0;
  if (tensor->shape.rank == int(sizeof...(sizes)) && (fits(tensor->shape[axis++], sizes) && ...)) return 0;
  std::string expected;
  ((expected += (expected.empty() ? "" : ", ") + as_text(sizes)), ...);
  return fail("{} has shape {}; expected [{}]", slot, tensor->shape, expected.c_str());
}

// As `shaped`, for a tensor that must also be float32 or float64.
template <class... Sizes>
int real(const char* slot, const Tensor* tensor, Sizes... sizes) {
  if (shaped(slot, tensor, sizes...) < 0) return -1;
  if (tensor->dtype == kFloat32 || tensor->dtype == kFloat64) return 0;
  return fail("{} is {}; expected float32 or float64", slot, name_of(tensor->dtype));
}

// A tensor's items as float or double: its own, or a copy if it has another type.
template <class T>
class Reals {
 public:
  const T* of(const Tensor* tensor) {
    if (tensor->dtype == (sizeof(T) == 4 ? kFloat32 : kFloat64)) return reinterpret_cast<const T*>(tensor->data);
    copy_.resize(tensor->size);
    for (Index at = 0; at < tensor->size; ++at) copy_[at] = T(tensor->real(at));
    return copy_.data();
  }

 private:
  std::vector<T> copy_;
};

// Which rows of a tensor belong to which image: by a tensor of counts, or one of offsets, or else by its LoD.
struct ImageRows {
  const Tensor *counts = nullptr, *starts = nullptr;
  // The row at which each image starts, and the end.
  std::vector<Index> offsets;

  // For a rule.
  Index images() const { return counts ? counts->size : kUnknown; }

  int read(const char* slot, const Tensor* tensor) {
    const Index rows = tensor->shape[0];
    offsets.clear();
    if (counts) {
      offsets.push_back(0);
      for (Index at = 0; at < counts->size; ++at) offsets.push_back(plus(offsets.back(), counts->whole(at)));
    } else if (starts) {
      for (Index at = 0; at < starts->size; ++at) offsets.push_back(starts->whole(at));
    } else {
      offsets = tensor->lod.depth() ? tensor->lod.level(-1) : std::vector<Index>{0, rows};
    }
    const bool covers = !offsets.empty() && offsets.front() == 0 && offsets.back() == rows;
    if (covers && std::is_sorted(offsets.begin(), offsets.end())) return 0;
    std::vector<Index> lengths;
    for (std::size_t at = 1; at < offsets.size(); ++at) lengths.push_back(offsets[at] - offsets[at - 1]);
    return fail("{} has {} rows, which the counts for each image, {}, do not fit", slot, rows, lengths);
  }
};

// Along one axis of a box: move the center by `shift` of the size, and scale the size.
template <class T>
inline void move_edges(T* edges, T shift, T log_scale, T pixel) {
  const T size = edges[1] - edges[0] + pixel;
  const T center = shift * size + (edges[0] + size / 2), half = std::exp(log_scale) * size / 2;
  edges[0] = center - half, edges[1] = center + half - pixel;
}

}  // namespace pl
