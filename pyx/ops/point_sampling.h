// Reads every channel of an image, or of a volume, at points between its pixels.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/tasks.h"

namespace pl {

enum Outside { kZeros, kBorder, kReflection };

struct PointSampling {
  int rank;
  // Innermost first, as the coordinates of a point are.
  Index sizes[3];
  Index batch, channels, count;
  // Whether points run from -1 to 1, and not in pixels; and if so whether from the corner pixels' centers.
  bool normalized, align_corners;
  bool nearest;
  int outside;
};

inline Index plane_size(const PointSampling& how) {
  return how.sizes[0] * how.sizes[1] * (how.rank == 3 ? how.sizes[2] : 1);
}

template <class T>
inline T pixel_position(const PointSampling& how, T at, Index size) {
  const T last = T(size - 1), margin = how.align_corners ? T(0) : T(0.5);
  const T span = last + 2 * margin;
  if (how.normalized) at = (at + 1) * (span / 2) - margin;
  if (how.outside == kReflection) {
    const T distance = std::abs(at + margin), period = 2 * span;
    const T phase = span == 0 ? 0 : distance - std::floor(distance / period) * period;
    at = std::min(phase, period - phase) - margin;
  }
  if (how.outside != kZeros) at = std::min(std::max(at, T(0)), last);
  return how.nearest ? std::round(at) : at;
}

template <class T, int Corners>
struct Taps {
  Index offsets[Corners];
  T weights[Corners];
};

// False if the point touches no pixel. A corner outside the image has no weight, and a neighbour's offset.
template <class T, int Rank>
inline bool find_taps(const PointSampling& how, const T* point, Taps<T, 1 << Rank>& taps) {
  taps.offsets[0] = 0;
  taps.weights[0] = 1;
  Index step = 1;
  for (int axis = 0; axis < Rank; ++axis) {
    const Index size = how.sizes[axis];
    const T at = pixel_position(how, point[axis], size);
    if (!(at > -1 && double(at) < double(size))) return false;
    const Index low = at < 0 ? -1 : Index(at);
    const T beyond = at - T(low);
    const Index high = beyond > 0 ? std::min(low + 1, size - 1) : low;
    for (int corner = 0, known = 1 << axis; corner < known; ++corner) {
      taps.offsets[known + corner] = taps.offsets[corner] + high * step;
      taps.weights[known + corner] = low + 1 < size ? taps.weights[corner] * beyond : 0;
      taps.offsets[corner] += std::max<Index>(low, 0) * step;
      taps.weights[corner] *= low >= 0 ? 1 - beyond : 0;
    }
    step *= size;
  }
  return true;
}

template <class T, int Corners>
inline T blend(const T* plane, const Taps<T, Corners>& taps, int first) {
  const Index* at = taps.offsets + first;
  const T* weight = taps.weights + first;
  return (plane[at[0]] * weight[0] + plane[at[1]] * weight[1]) + (plane[at[2]] * weight[2] + plane[at[3]] * weight[3]);
}

template <class T, int Rank>
void sample_rank(const PointSampling& how, const T* image, const T* points, Index count, T* out) {
  // The taps of a block of points stay in the first-level cache while every channel uses them.
  constexpr int kBlock = 128;
  Taps<T, 1 << Rank> taps[kBlock];
  int inside[kBlock];
  for (Index start = 0; start < count; start += kBlock) {
    const int length = int(std::min<Index>(kBlock, count - start));
    int found = 0;
    for (int i = 0; i < length && plane_size(how); ++i) {
      if (find_taps<T, Rank>(how, points + (start + i) * Rank, taps[found])) inside[found++] = i;
    }
    for (Index channel = 0; channel < how.channels; ++channel) {
      const T* plane = image + channel * plane_size(how);
      T* row = out + channel * how.count + start;
      if (found < length) std::fill_n(row, length, T(0));
      if (how.nearest) {
        for (int i = 0; i < found; ++i) row[inside[i]] = plane[taps[i].offsets[0]];
      } else if constexpr (Rank == 2) {
        for (int i = 0; i < found; ++i) row[inside[i]] = blend(plane, taps[i], 0);
      } else {
        for (int i = 0; i < found; ++i) row[inside[i]] = blend(plane, taps[i], 0) + blend(plane, taps[i], 4);
      }
    }
  }
}

// `images` is [batch, channels, ...sizes], `points` is [batch, count, rank] and `out` is [batch, channels, count].
template <class T>
void sample_points(const PointSampling& how, const T* images, const T* points, T* out, Threads* threads) {
  constexpr Index kValuesInATask = 32 * 1024;
  const Index share = std::max<Index>(kValuesInATask / (how.channels + 1), 256), parts = ceil_div(how.count, share);
  const auto task = [&](Index index, int) {
    const Index image = index / parts, first = index % parts * share;
    (how.rank == 2 ? sample_rank<T, 2> : sample_rank<T, 3>)(how, images + image * how.channels * plane_size(how),
                                                            points + (image * how.count + first) * how.rank,
                                                            std::min(share, how.count - first),
                                                            out + image * how.channels * how.count + first);
  };
  if (threads && how.batch * how.channels * how.count > kValuesInATask) {
    return parallel(*threads, how.batch * parts, task);
  }
  for (Index index = 0; index < how.batch * parts; ++index) task(index, 0);
}

}  // namespace pl
