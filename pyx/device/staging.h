// Copies to and from the device, through pinned memory. The host fills one piece while the one before travels, and goes
// on to launch kernels while the last does.
#pragma once

#include "queue.h"

namespace pl::gpu {

class Staging {
 public:
  explicit Staging(Queue& queue) : queue_(queue) {}
  ~Staging() { clear(); }

  const Kernels* kernels = nullptr;
  Threads* threads = nullptr;

  // `bytes` is the size on the device. With `as_halves` the host has floats, and so twice as many.
  int upload(Handle memory, const char* from, Index bytes, bool as_halves) {
    for (Index at = 0; at < bytes; at += kPiece) {
      const Index size = std::min(kPiece, bytes - at);
      char* piece = take(size, bytes);
      if (!piece) return -1;
      each_part(size, [&](Index begin, Index length) {
        if (!as_halves) return void(std::memcpy(piece + begin, from + at + begin, length));
        kernels->floats_to_halves(reinterpret_cast<const float*>(from + 2 * (at + begin)),
                                  reinterpret_cast<uint16_t*>(piece + begin), length / 2);
      });
      const Status status = queue_.cl.clEnqueueWriteBuffer(queue_.handle(), memory, false, at, size, piece, 0, {}, {});
      if (queue_.check(status) < 0) return -1;
    }
    return 0;
  }

  int download(Handle memory, char* to, Index bytes, bool as_halves) {
    for (Index at = 0; at < bytes; at += kPiece) {
      const Index size = std::min(kPiece, bytes - at);
      char* piece = take(size, size);
      if (!piece) return -1;
      const Status status = queue_.cl.clEnqueueReadBuffer(queue_.handle(), memory, true, at, size, piece, 0, {}, {});
      if (queue_.check(status) < 0) return -1;
      // Every earlier copy has ended too.
      used_ = 0;
      each_part(size, [&](Index begin, Index length) {
        if (!as_halves) return void(std::memcpy(to + at + begin, piece + begin, length));
        kernels->halves_to_floats(reinterpret_cast<const uint16_t*>(piece + begin),
                                  reinterpret_cast<float*>(to + 2 * (at + begin)), length / 2);
      });
    }
    return 0;
  }

  void clear() {
    if (pinned_ && !queue_.is_abandoned) {
      if (mapped_) queue_.cl.clEnqueueUnmapMemObject(queue_.handle(), pinned_, mapped_, 0, {}, {});
      queue_.cl.clFinish(queue_.handle());
      queue_.cl.clReleaseMemObject(pinned_);
    }
    pinned_ = mapped_ = nullptr, capacity_ = used_ = 0;
  }

 private:
  // Pinning takes half a millisecond for each MB, so it starts small.
  static constexpr Index kLeast = 2 << 20, kMost = 16 << 20, kPiece = 2 << 20;
  static constexpr Index kPart = 128 << 10, kWorthWakingThreads = 1 << 20, kAlignment = 256;

  template <class Body>
  void each_part(Index bytes, const Body& body) {
    if (bytes < kWorthWakingThreads) return body(0, bytes);
    parallel(*threads, ceil_div(bytes, kPart),
             [&](Index part, int) { body(part * kPart, std::min(kPart, bytes - part * kPart)); });
  }

  // Room for one piece of a copy of `whole` bytes, or null.
  char* take(Index bytes, Index whole) {
    if (capacity_ < std::min(whole, kMost) && pin(whole > kLeast ? kMost : kLeast) < 0) return nullptr;
    if (used_ + bytes > capacity_) {
      if (queue_.finish() < 0) return nullptr;
      used_ = 0;
    }
    char* piece = mapped_ + used_;
    used_ += round_up(bytes, kAlignment);
    return piece;
  }

  int pin(Index bytes) {
    clear();
    Status status;
    pinned_ = queue_.cl.clCreateBuffer(queue_.context, kReadWrite | kHostAllocated, bytes, nullptr, &status);
    if (queue_.check(status) < 0) return -1;
    mapped_ = static_cast<char*>(
        queue_.cl.clEnqueueMapBuffer(queue_.handle(), pinned_, true, kMapReadWrite, 0, bytes, 0, {}, {}, &status));
    capacity_ = mapped_ ? bytes : 0;
    return queue_.check(status);
  }

  Queue& queue_;
  Handle pinned_ = nullptr;
  char* mapped_ = nullptr;
  Index capacity_ = 0, used_ = 0;
};

}  // namespace pl::gpu
