// Sharing work among threads, and cutting it short on Ctrl-C. The engine and every instruction set's kernels include
// this, so all of it is static: the linker would otherwise keep one copy, which could be the AVX-512 one.
#pragma once

#include "api.h"

namespace pl {

static constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
static constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

// Calls body(task, thread) for each of the tasks.
template <class Body>
static void parallel(Threads& threads, Index tasks, const Body& body) {
  if (threads.count == 1 || tasks == 1) {
    for (Index task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  auto call = [](const void* closure, Index task, int thread) { (*static_cast<const Body*>(closure))(task, thread); };
  threads.run(threads, tasks, call, &body);
}

// Calls body(from, to) on stretches of rows [begin, end) that take some tens of milliseconds, until the run is stopped.
// All but the last have a multiple of `unit` rows. `row_work` is in multiply-adds.
template <class Body>
static void each_stretch(Threads& threads, int thread, Index begin, Index end, Index unit, double row_work,
                         const Body& body) {
  constexpr double kStretch = 1 << 30, kWorthAsking = 1 << 20;
  const double work = (end - begin) * row_work;
  const Index rows = work <= kStretch ? end - begin : round_up(Index(kStretch / row_work) + 1, unit);
  for (; begin < end; begin += rows) {
    if (work >= kWorthAsking && threads.stopped(threads, thread)) return;
    body(begin, begin + rows < end ? begin + rows : end);
  }
}

}  // namespace pl
