// Hands out offsets in the arena as a plan's buffers come and go. The lowest gap that fits is taken, since it is the
// likeliest to be in cache.
#pragma once

#include <algorithm>
#include <vector>

#include "../kernels/api.h"

namespace pl {

class Offsets {
 public:
  Index peak = 0;

  Index take(Index bytes) {
    bytes = (bytes + kAlignment - 1) / kAlignment * kAlignment + kAlignment;
    Index offset = 0;
    auto next = used_.begin();
    for (; next != used_.end() && next->begin - offset < bytes; ++next) offset = next->end;
    used_.insert(next, {offset, offset + bytes});
    peak = std::max(peak, offset + bytes);
    return offset;
  }

  void give_back(Index offset) {
    used_.erase(
        std::partition_point(used_.begin(), used_.end(), [&](const Span& span) { return span.begin < offset; }));
  }

 private:
  static constexpr Index kAlignment = 64;
  struct Span {
    Index begin, end;
  };
  std::vector<Span> used_;
};

}  // namespace pl
