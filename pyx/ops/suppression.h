// Greedy non-maximum suppression, within each of several classes.
#pragma once

#include <utility>

#include "engine/shortlist.h"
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
  // If there is one, it stands in for `scores`, with a line for each class from `first_line` on.
  const Shortlist* shortlist = nullptr;
  Index first_line = 0;

  // Calls visit(score, index) in order.
  template <class Visit>
  void each_over(T threshold, Index label, const Visit& visit) const {
    if (shortlist) return shortlist->each_in_line(first_line + label, visit);
    const T* line = scores + label * score_steps.label;
    for (Index index = 0, end = count, step = score_steps.index; index < end; ++index) {
      if (line[index * step] > threshold) visit(line[index * step], index);
    }
  }

  void list_over(T threshold, Index label, std::vector<Scored>& found) const {
    found.clear();
    each_over(threshold, label, [&](T score, Index index) { found.emplace_back(score, index); });
  }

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
    // Keys are negated so that, among equal scores, the greatest pair is the earliest.
    given.each_over(T(how.score_threshold), label,
                    [&](T score, Index index) { queue.emplace_back(score, -label * given.count - index); });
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
