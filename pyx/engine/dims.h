// Shapes whose sizes may be unknown, so that one rule serves both the typed graph and a run.
#pragma once

#include <algorithm>
#include <cmath>

#include "../kernels/api.h"

namespace pl {

// Arithmetic on sizes stops here instead of overflowing. No tensor within the limits comes near it.
constexpr Index kHuge = Index(1) << 60;
// A size that nothing is known of. Each value below it is a symbol: unknown, but equal to itself.
constexpr Index kUnknown = -(Index(1) << 62);
constexpr int kUnknownRank = -1;

inline bool known(Index size) { return size > kUnknown; }
// Whether two sizes are certain to be unequal, and whether they are certain to be equal.
inline bool differ(Index a, Index b) { return known(a) && known(b) && a != b; }
inline bool same(Index a, Index b) { return a == b && a != kUnknown; }
// Of two sizes that have to be equal, the one that says more.
inline Index either(Index a, Index b) { return known(a) || b == kUnknown ? a : known(b) || a == kUnknown ? b : a; }

inline Index bounded(Index number) { return std::clamp(number, -kHuge, kHuge); }

inline Index plus(Index a, Index b) {
  if (a == 0 || b == 0) return a == 0 ? b : a;
  return known(a) && known(b) ? bounded(a + b) : kUnknown;
}

inline Index times(Index a, Index b) {
  if (a == 0 || b == 0) return 0;
  if (a == 1 || b == 1) return a == 1 ? b : a;
  if (!known(a) || !known(b)) return kUnknown;
  return std::fabs(double(a) * double(b)) < double(kHuge) ? a * b : (a < 0) == (b < 0) ? kHuge : -kHuge;
}

// Rounds down, as Python does. `b` is not 0.
inline Index over(Index a, Index b) {
  if (b == 1) return a;
  if (!known(a) || !known(b)) return kUnknown;
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

// A shape, or another short list of sizes. Negative positions count from the end.
struct Dims {
  // Room for what a rule can make of two shapes. The limit on rank applies when a result is declared.
  static constexpr int kCapacity = 2 * kMaxRank + 2;
  int rank = 0;
  Index sizes[kCapacity];

  Dims() {}
  Dims(const Dims& other) { *this = other; }
  Dims& operator=(const Dims& other) {
    rank = other.rank;
    for (int axis = 0; axis < rank; ++axis) sizes[axis] = other.sizes[axis];
    return *this;
  }

  Index& operator[](Index axis) { return sizes[axis < 0 ? axis + rank : axis]; }
  Index operator[](Index axis) const { return sizes[axis < 0 ? axis + rank : axis]; }
  const Index* begin() const { return sizes; }
  const Index* end() const { return sizes + std::max(rank, 0); }

  void push(Index size) {
    if (rank < kCapacity) sizes[rank++] = size;
  }

  void insert(Index axis, Index size) {
    push(size);
    std::rotate(sizes + axis, sizes + rank - 1, sizes + rank);
  }

  void erase(Index axis) { std::copy(sizes + axis + 1, sizes + rank--, sizes + axis); }

  // As Python's dims[first:last].
  Dims part(Index first, Index last = kCapacity) const {
    Dims result;
    for (Index axis = clipped(first); axis < clipped(last); ++axis) result.push(sizes[axis]);
    return result;
  }

  Index product(Index first = 0, Index last = kCapacity) const {
    Index total = 1;
    for (Index axis = clipped(first); axis < clipped(last); ++axis) total = times(total, sizes[axis]);
    return total;
  }

  Index count(Index size) const { return std::count(begin(), end(), size); }
  // The first position of `size`, or the rank.
  Index find(Index size) const { return std::find(begin(), end(), size) - begin(); }
  bool all_known() const { return rank != kUnknownRank && std::all_of(begin(), end(), known); }

  bool differs_from(const Dims& other) const {
    return rank != other.rank ||
           !std::equal(begin(), end(), other.begin(), [](Index a, Index b) { return !differ(a, b); });
  }

  bool operator==(const Dims& other) const { return rank == other.rank && std::equal(begin(), end(), other.begin()); }
  bool operator!=(const Dims& other) const { return !(*this == other); }

  Dims operator+(const Dims& other) const {
    Dims result = *this;
    for (Index size : other) result.push(size);
    return result;
  }

 private:
  Index clipped(Index axis) const { return std::clamp<Index>(axis < 0 ? axis + rank : axis, 0, std::max(rank, 0)); }
};

template <class... Sizes>
Dims dims_of(Sizes... sizes) {
  Dims result;
  (result.push(Index(sizes)), ...);
  return result;
}

inline Dims repeated(Index size, Index count) {
  Dims result;
  for (Index axis = 0; axis < count && axis < Dims::kCapacity; ++axis) result.push(size);
  return result;
}

inline Dims dense_strides(const Dims& shape) {
  Dims strides = shape;
  for (Index axis = shape.rank - 1, stride = 1; axis >= 0; stride *= shape[axis--]) strides[axis] = stride;
  return strides;
}

}  // namespace pl
