// A fork-join pool. The caller works too, and never waits for a worker that has not started: a worker that is asleep
// or has lost its core only has its share stolen.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "../kernels/api.h"
#include "float_mode.h"

namespace pl {

class ThreadPool : public Threads {
 public:
  explicit ThreadPool(int threads) : Threads{threads, dispatch, is_stopped}, shares_(new Share[threads]) {}

  ~ThreadPool() {
    closing_ = true;
    announce();
    for (std::thread& worker : workers_) worker.join();
  }

  // Starts a run, during which the caller's thread calls `should_stop(argument)` now and then. It may be null.
  void watch(bool (*should_stop)(void*), void* argument) {
    should_stop_ = should_stop, stop_argument_ = argument;
    next_question_ = std::chrono::steady_clock::now() + kBetweenQuestions;
    stopped_.store(false, std::memory_order_relaxed);
  }

 private:
  // Longer than the gap between two operators, and short enough that an idle pool uses no CPU.
  static constexpr std::chrono::microseconds kSpin{200};
  static constexpr std::chrono::milliseconds kBetweenQuestions{50};
  static constexpr unsigned kOpen = 1u << 31;

  // Each thread starts on its own run of tasks, which keeps an image's rows in the same core's cache between layers.
  struct alignas(128) Share {
    std::atomic<Index> next{0};
    Index end = 0;
  };

  static void relax() {
#if defined(PL_ARM)
    asm volatile("yield");
#elif defined(PL_X86)
    _mm_pause();
#endif
  }

  static void dispatch(Threads& self, Index tasks, Task task, const void* closure) {
    static_cast<ThreadPool&>(self).run_job(tasks, task, closure);
  }

  static bool is_stopped(Threads& self, int thread) {
    auto& pool = static_cast<ThreadPool&>(self);
    if (pool.stopped_.load(std::memory_order_relaxed)) return true;
    if (thread != 0 || !pool.should_stop_ || std::chrono::steady_clock::now() < pool.next_question_) return false;
    const bool stop = pool.should_stop_(pool.stop_argument_);
    pool.next_question_ = std::chrono::steady_clock::now() + kBetweenQuestions;
    if (stop) pool.stopped_.store(true, std::memory_order_relaxed);
    return stop;
  }

  void run_job(Index tasks, Task task, const void* closure) {
    if (!started_) start_workers();
    task_ = task;
    closure_ = closure;
    for (int thread = 0; thread < count; ++thread) {
      shares_[thread].next.store((tasks * thread + count - 1) / count, std::memory_order_relaxed);
      shares_[thread].end = (tasks * (thread + 1) + count - 1) / count;
    }
    door_.store(kOpen, std::memory_order_release);
    announce();
    work(0);
    door_.fetch_and(~kOpen);
    for (int spins = 0; spins < 4096 && door_.load(std::memory_order_acquire) != 0; ++spins) relax();
    while (door_.load(std::memory_order_acquire) != 0) {
      // Only this thread can find out that the workers should stop.
      is_stopped(*this, 0);
      std::this_thread::yield();
    }
  }

  void start_workers() {
    started_ = true;
    try {
      for (int thread = 1; thread < count; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
    } catch (const std::exception&) {
      // Those that did start take over the others' shares.
    }
  }

  void announce() {
    generation_.fetch_add(1);
    if (sleepers_.load() == 0) return;
    std::lock_guard<std::mutex> lock(mutex_);
    wake_.notify_all();
  }

  void work(int thread) {
    for (int step = 0; step < count; ++step) {
      Share& share = shares_[(thread + step) % count];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const Index task = share.next.fetch_add(1, std::memory_order_relaxed);
        if (task < share.end) task_(closure_, task, thread);
      }
    }
  }

  void await_job(unsigned seen) {
    const auto deadline = std::chrono::steady_clock::now() + kSpin;
    for (int spins = 1; generation_.load(std::memory_order_acquire) == seen; ++spins) {
      relax();
      if (spins % 64 == 0 && std::chrono::steady_clock::now() > deadline) {
        std::unique_lock<std::mutex> lock(mutex_);
        ++sleepers_;
        wake_.wait(lock, [&] { return generation_.load() != seen; });
        --sleepers_;
      }
    }
  }

  void serve(int thread) {
    enter_kernel_float_mode();
    for (unsigned seen = 0;;) {
      await_job(seen);
      seen = generation_.load();
      if (closing_) return;
      unsigned door = door_.load();
      while ((door & kOpen) && !door_.compare_exchange_weak(door, door + 1)) {
      }
      if (!(door & kOpen)) continue;
      work(thread);
      door_.fetch_sub(1, std::memory_order_release);
    }
  }

  std::unique_ptr<Share[]> shares_;
  std::vector<std::thread> workers_;
  bool started_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::atomic<int> sleepers_{0};
  std::atomic<bool> closing_{false};
  bool (*should_stop_)(void*) = nullptr;
  void* stop_argument_ = nullptr;
  std::chrono::steady_clock::time_point next_question_;
  std::atomic<bool> stopped_{false};
  alignas(128) std::atomic<unsigned> generation_{0};
  // kOpen while workers may join the job, plus the number that are inside.
  std::atomic<unsigned> door_{0};
  Task task_ = nullptr;
  const void* closure_ = nullptr;
};

}  // namespace pl
