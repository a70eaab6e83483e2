// Hands out offsets in the arena as a plan's buffers come and go. The lowest gap that fits is taken, since it is the
// likeliest to be in cache.
#pragma once

#include <algorithm>
#include <limits>
#include <new>
#include <vector>

#include "../kernels/tasks.h"

namespace pl {

class Offsets {
 public:
  Index peak = 0;

  void reset() {
    peak = 0;
    gaps_.assign(1, kEverything);
  }

  Index take(Index bytes) {
    const Index room = room_for(bytes);
    const auto gap = std::find_if(gaps_.begin(), gaps_.end(), [&](const Gap& g) { return g.end - g.begin >= room; });
    if (gap == gaps_.end()) throw std::bad_alloc();
    const Index offset = gap->begin;
    if ((gap->begin += room) == gap->end) gaps_.erase(gap);
    peak = std::max(peak, offset + room);
    return offset;
  }

  void give_back(Index offset, Index bytes) {
    auto gap = std::partition_point(gaps_.begin(), gaps_.end(), [&](const Gap& g) { return g.begin < offset; });
    const Index end = offset + room_for(bytes);
    if (gap != gaps_.end() && gap->begin == end) {
      gap->begin = offset;
    } else {
      gap = gaps_.insert(gap, {offset, end});
    }
    if (gap != gaps_.begin() && gap[-1].end == offset) {
      gap[-1].end = gap->end;
      gaps_.erase(gap);
    }
  }

 private:
  static constexpr Index kAlignment = 64;
  static Index room_for(Index bytes) { return round_up(bytes, kAlignment) + kAlignment; }

  struct Gap {
    Index begin, end;
  };
  static constexpr Gap kEverything{0, std::numeric_limits<Index>::max() / 2};
  // In order, and never touching. They are few even when many buffers are alive.
  std::vector<Gap> gaps_{kEverything};
};

}  // namespace pl
