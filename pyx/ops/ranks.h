// Finding the extremes along an axis of an int32, int64 or float32 tensor.
#pragma once

#include "../kernels/tasks.h"
#include "rows.h"

namespace pl {

template <bool Largest, class T>
bool beats(T a, T b) { return Largest ? a > b : a < b; }

// Whether a block has no item that could beat `limit`. Most blocks of a long row are passed over by this alone.
template <bool Largest, class T>
bool cannot_beat(const T* block, T limit) {
  int beaten = 0;
  for (Index at = 0; at < kBlock; ++at) beaten -= -int(Largest ? block[at] <= limit : block[at] >= limit);
  return beaten == kBlock;
}

template <bool Largest, class T>
Index first_extreme(const T* x, Index length, Index step) {
  Index best = 0;
  while (best < length - 1 && x[best * step] != x[best * step]) ++best;
  T extreme = x[best * step];
  for (Index at = best + 1; at < length;) {
    const Index end = std::min(at + kBlock, length);
    if (step == 1 && end == at + kBlock && cannot_beat<Largest>(x + at, extreme)) at = end;
    for (; at < end; ++at) {
      const T item = x[at * step];
      best += (at - best) & -Index(beats<Largest>(item, extreme));
      extreme = beats<Largest>(item, extreme) ? item : extreme;
    }
  }
  return best;
}

// The same for a block of neighbouring columns, such as pixels whose classes lie in planes.
template <bool Largest, Index Width, class T, class Put>
void first_extremes(const T* x, Index length, Index step, const Put& put) {
  T extremes[Width];
  int32_t best[Width] = {};
  std::copy_n(x, Width, extremes);
  for (int32_t at = 1; at < length; ++at) {
    const T* row = x + at * step;
    for (Index lane = 0; lane < Width; ++lane) {
      const T item = row[lane], extreme = extremes[lane];
      best[lane] += (at - best[lane]) & -int32_t(beats<Largest>(item, extreme));
      extremes[lane] = beats<Largest>(item, extreme) ? item : extreme;
    }
  }
  for (Index lane = 0; lane < Width; ++lane) {
    const bool began_with_nan = extremes[lane] != extremes[lane];
    put(lane, began_with_nan ? first_extreme<Largest>(x + lane, length, step) : best[lane]);
  }
}

template <bool Largest, class T>
void arg_extreme_of(const Axis& axis, const T* x, Value& out, Threads& threads) {
  constexpr Index kItemsWorthATask = 1 << 16, kWideBlock = 8 * kBlock;
  const Index count = axis.outer * axis.inner;
  const Index tasks = std::clamp<Index>(count * axis.length / kItemsWorthATask, 1, threads.count);
  parallel(threads, tasks, [&](Index task, int) {
    for (Index place = count * task / tasks, end = count * (task + 1) / tasks; place < end;) {
      auto put = [place, data = out.data, is_wide = out.dtype == kInt64](Index lane, Index position) {
        if (is_wide) reinterpret_cast<int64_t*>(data)[place + lane] = position;
        else reinterpret_cast<int32_t*>(data)[place + lane] = int32_t(position);
      };
      const Index column = axis.inner == 1 ? 0 : place % axis.inner;
      const T* first = x + (place - column) * axis.length + column;
      const Index neighbours = std::min(axis.inner - column, end - place);
      if (neighbours >= kWideBlock) {
        first_extremes<Largest, kWideBlock>(first, axis.length, axis.inner, put);
        place += kWideBlock;
      } else if (neighbours >= kBlock) {
        first_extremes<Largest, kBlock>(first, axis.length, axis.inner, put);
        place += kBlock;
      } else {
        put(0, first_extreme<Largest>(first, axis.length, axis.inner));
        ++place;
      }
    }
  });
}

// Calls visit(largest, items) with a constant and a pointer of the tensor's type.
template <class Visit>
void with_order(const Value& x, bool largest, const Visit& visit) {
  auto typed = [&](auto zero) {
    const auto* items = reinterpret_cast<const decltype(zero)*>(x.data);
    largest ? visit(std::true_type(), items) : visit(std::false_type(), items);
  };
  x.dtype == kInt32 ? typed(int32_t()) : x.dtype == kInt64 ? typed(int64_t()) : typed(float());
}

// The first position of each extreme, as int32 or int64. NaN is passed over; a row of nothing else gives its last.
inline void arg_extreme(const Axis& axis, const Value& x, bool largest, Value& out, Threads& threads) {
  with_order(x, largest, [&](auto order, auto* items) {
    arg_extreme_of<decltype(order)::value>(axis, items, out, threads);
  });
}

// The one with the lower key goes first, and of equal keys the earlier.
struct Candidate {
  int64_t key;
  Index position;
  bool operator<(const Candidate& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

inline int64_t ascending_key(int64_t number) { return number; }
inline int64_t ascending_key(int32_t number) { return number; }

// NaN is above every number.
inline int64_t ascending_key(float number) {
  int32_t bits;
  std::memcpy(&bits, &number, sizeof bits);
  return number != number ? INT32_MAX : bits < 0 ? -(bits & INT32_MAX) : bits;
}

// Candidates pile up to this many before all but the best k are dropped, which takes linear time in all.
inline Index candidate_room(Index k) { return 2 * k; }
inline Index top_k_scratch(Index k) { return candidate_room(k) * sizeof(Candidate) / sizeof(float); }

// Leaves the best k at the front of `kept`, in order.
template <bool Largest, class T>
void select_row(const T* x, Index length, Index step, Index k, Candidate* kept) {
  auto candidate = [&](Index at) {
    const int64_t key = ascending_key(x[at * step]);
    return Candidate{Largest ? ~key : key, at};
  };
  // A few are kept in order all along. More pile up.
  constexpr Index kMostInOrder = 16;
  const bool in_order = k <= kMostInOrder;
  Index count = 0;
  for (; count < k; ++count) kept[count] = candidate(count);
  if (in_order) std::sort(kept, kept + k);
  Candidate worst = *std::max_element(kept, kept + k);
  for (Index at = k; at < length;) {
    const Index end = std::min(at + kBlock, length);
    if (step == 1 && end == at + kBlock && cannot_beat<Largest>(x + at, x[worst.position])) at = end;
    for (; at < end; ++at) {
      const Candidate next = candidate(at);
      if (next.key >= worst.key) continue;
      if (in_order) {
        Index rank = k - 1;
        for (; rank > 0 && next.key < kept[rank - 1].key; --rank) kept[rank] = kept[rank - 1];
        kept[rank] = next, worst = kept[k - 1];
        continue;
      }
      kept[count++] = next;
      if (count < candidate_room(k)) continue;
      std::nth_element(kept, kept + k - 1, kept + count);
      count = k, worst = kept[k - 1];
    }
  }
  if (in_order) return;
  std::nth_element(kept, kept + k - 1, kept + count);
  std::sort(kept, kept + k);
}

// Either result may be null.
inline void top_k(const Axis& axis, const Value& x, Index k, bool largest, Value* values, Value* positions,
                  float* scratch) {
  Candidate* kept = reinterpret_cast<Candidate*>(scratch);
  with_order(x, largest, [&](auto order, auto* items) {
    for (Index outer = 0; outer < axis.outer; ++outer) {
      for (Index column = 0; column < axis.inner; ++column) {
        const auto* row = items + outer * axis.length * axis.inner + column;
        select_row<decltype(order)::value>(row, axis.length, axis.inner, k, kept);
        for (Index rank = 0; rank < k; ++rank) {
          const Index place = (outer * k + rank) * axis.inner + column, position = kept[rank].position;
          if (values) std::memcpy(values->data + place * sizeof *row, row + position * axis.inner, sizeof *row);
          if (positions) reinterpret_cast<int64_t*>(positions->data)[place] = position;
        }
      }
    }
  });
}

}  // namespace pl
