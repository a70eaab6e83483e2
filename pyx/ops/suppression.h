// Greedy non-maximum suppression, within each of several classes.
#pragma once

#include <utility>

#include "kernels/api.h"
#include "overlap.h"

namespace pl {

// A score and what it belongs to.
using Scored = std::pair<double, Index>;

struct ScoresHigher {
  bool operator()(const Scored& a, const Scored& b) const { return a.first > b.first; }
};

// A negative limit is none. `pixel` is 1 where a box includes its far edge, and else 0.
struct Suppression {
  double iou_threshold = 0, eta = 1, score_threshold = -INFINITY;
  Index limit = -1, class_limit = -1, background = -1;
  int pixel = 0;
};

// Items from one class to the next, and from one candidate to the next.
struct Steps {
  Index label, index;
};

// `count` boxes or polygons of `width` coordinates, each with a score in every class.
template <class T>
struct Candidates {
  const T *scores, *boxes;
  Index classes, count, width;
  Steps score_steps, box_steps;

  T score(Index label, Index index) const { return scores[label * score_steps.label + index * score_steps.index]; }
  const T* box(Index label, Index index) const { return boxes + label * box_steps.label + index * box_steps.index; }
};

// The survivors' scores and keys (class * count + index), best first. Equal scores go by key.
// All classes share one queue, so the work stops at the limit and the rest is never even sorted.
template <class T>
void suppress(const Suppression how, const Candidates<T> given, std::vector<Scored>& survivors) {
  std::vector<Scored> queue;
  survivors.clear();
  if (!given.count) return;
  for (Index label = 0; label < given.classes; ++label) {
    if (label == how.background) continue;
    const Index start = queue.size();
    for (Index index = 0; index < given.count; ++index) {
      const T score = given.score(label, index);
      // Keys are negated so that, among equal scores, the greatest pair is the earliest.
      if (score > T(how.score_threshold)) queue.emplace_back(score, -label * given.count - index);
    }
    const Index excess = how.class_limit < 0 ? 0 : Index(queue.size()) - start - how.class_limit;
    if (excess > 0) {
      std::nth_element(queue.begin() + start, queue.begin() + start + excess, queue.end());
      queue.erase(queue.begin() + start, queue.begin() + start + excess);
    }
  }
  std::vector<Kept<T>> kept(given.classes);
  std::vector<T> thresholds(given.classes, T(how.iou_threshold));
  std::make_heap(queue.begin(), queue.end());
  for (; !queue.empty() && Index(survivors.size()) != how.limit; queue.pop_back()) {
    std::pop_heap(queue.begin(), queue.end());
    const Index key = -queue.back().second, label = key / given.count;
    if (!kept[label].admit(given.box(label, key % given.count), given.width, thresholds[label], T(how.pixel))) continue;
    survivors.emplace_back(queue.back().first, key);
    if (how.eta < 1 && thresholds[label] > 0.5) thresholds[label] *= T(how.eta);
  }
}

}  // namespace pl
