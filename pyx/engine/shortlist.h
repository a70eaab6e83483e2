// The few scores that are over a threshold, as a device picks them out, so that the rest need not come home.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "dims.h"

namespace pl {

// It is a list of pairs of words. For each line of scores, there is the place of its first entry and their number.
// The entries follow, in order within a line: each is an index and the bits of a float.
class Shortlist {
 public:
  static constexpr Index kPairBytes = 8;

  // Returns the number of entries beyond which the scores themselves are the better download.
  Index begin(Index lines, Index scores) {
    lines_ = lines, capacity_ = scores / kScoresToAnEntry, filled_ = 0;
    wanted_ = lines + std::min(capacity_, kUsualEntries);
    return capacity_;
  }

  // While this is not 0, fill `room` with the start of the device's list, and call `mark_filled`.
  Index missing_bytes() const { return filled_ < wanted_ ? wanted_ * kPairBytes : 0; }

  char* room() {
    pairs_.resize(wanted_);
    return reinterpret_cast<char*>(pairs_.data());
  }

  void mark_filled() {
    filled_ = wanted_, entries_ = 0;
    for (Index line = 0; line < lines_; ++line) entries_ += pairs_[line].second;
    if (is_whole()) wanted_ = lines_ + entries_;
  }

  bool is_whole() const { return entries_ <= capacity_; }

  // Calls visit(score, index).
  template <class Visit>
  void each_in_line(Index line, const Visit& visit) const {
    const Pair* entries = pairs_.data() + lines_ + pairs_[line].first;
    for (Index at = 0; at < pairs_[line].second; ++at) {
      float score;
      std::memcpy(&score, &entries[at].second, sizeof score);
      visit(score, entries[at].first);
    }
  }

 private:
  static constexpr Index kScoresToAnEntry = 4;
  // So many come with the first download at little cost, which mostly spares a second.
  static constexpr Index kUsualEntries = 8192;

  struct Pair {
    int32_t first, second;
  };

  std::vector<Pair> pairs_;
  Index lines_ = 0, entries_ = 0, capacity_ = 0, wanted_ = 0, filled_ = 0;
};

}  // namespace pl
