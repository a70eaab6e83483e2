// Drives the thread pool for tools/test_thread_pool.sh. Tasks write plain memory, so a missing barrier is a data race.
#if !defined(__aarch64__)
#include <immintrin.h>
#endif

#include <cstdio>
#include <cstdlib>

#include "../pyx/engine/thread_pool.h"

namespace {

struct Job {
  int* runs_of_task;
  int* tasks_of_thread;
};

void count(const void* closure, pl::Index task, int thread) {
  const Job& job = *static_cast<const Job*>(closure);
  ++job.runs_of_task[task];
  ++job.tasks_of_thread[thread];
  // Gives the workers a turn, even on one core.
  if (task % 8 == 0) std::this_thread::sleep_for(std::chrono::microseconds(20));
}

// Returns how many tasks the workers ran.
int exercise(int threads, int jobs) {
  pl::ThreadPool pool(threads);
  std::vector<int> tasks_of_thread(threads);
  for (int round = 0; round < jobs; ++round) {
    std::vector<int> runs(round * 7 % 23);
    const Job job{runs.data(), tasks_of_thread.data()};
    pool.run(pool, runs.size(), count, &job);
    for (int times : runs) {
      if (times == 1) continue;
      std::fprintf(stderr, "a task ran %d times on %d threads\n", times, threads);
      std::abort();
    }
    // Long enough for the workers to fall asleep.
    if (round % 16 == 15) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  int by_workers = 0;
  for (int thread = 1; thread < threads; ++thread) by_workers += tasks_of_thread[thread];
  return by_workers;
}

// Every task waits to be stopped, which only the caller's thread can bring about.
void stop_a_job(int threads) {
  pl::ThreadPool pool(threads);
  int questions = 0;
  pool.watch([](void* asked) { return ++*static_cast<int*>(asked) == 2; }, &questions);
  const auto wait = [](const void* closure, pl::Index, int thread) {
    pl::Threads& self = **static_cast<pl::Threads* const*>(closure);
    while (!self.stopped(self, thread)) std::this_thread::yield();
  };
  pl::Threads* const self = &pool;
  pool.run(pool, threads, wait, &self);
  pool.watch(nullptr, nullptr);
  if (questions == 2 && !pool.stopped(pool, 0)) return;
  std::fprintf(stderr, "a job on %d threads stopped after %d questions, or stayed stopped\n", threads, questions);
  std::abort();
}

}  // namespace

int main() {
  int by_workers = 0;
  for (int threads : {1, 2, 3, 8}) {
    std::thread clone(exercise, threads, 100);
    by_workers += exercise(threads, 100);
    clone.join();
    // Pools that end before their workers start, or while they spin.
    for (int round = 0; round < 20; ++round) exercise(threads, round % 3);
    stop_a_job(threads);
  }
  std::printf("every task ran once, %d of them on workers\n", by_workers);
  return by_workers == 0;
}
