// Buffers on the device. One that is given back may be taken again at once, since commands run in order.
#pragma once

#include <algorithm>

#include "queue.h"

namespace pl::gpu {

struct Block {
  Handle memory = nullptr;
  Index bytes = 0;
};

class Pool {
 public:
  explicit Pool(Queue& queue) : queue_(queue) {}
  ~Pool() { clear(); }

  Index largest_buffer = 0;
  uint64_t flags = kReadWrite;
  // Otherwise each buffer has its exact size, and is freed when it is given back.
  bool keeps = true;
  Index held_bytes = 0, allocations = 0;

  int take(Index bytes, Index item_size, Block& block) {
    // Kernels index with 32-bit integers.
    const Index limit = std::min(largest_buffer, item_size << 31);
    if (bytes > limit) {
      return fail("the model needs a buffer of {} MiB, and {} allows {} MiB. {}", bytes / kMiB,
                  queue_.device_name.c_str(), limit / kMiB, Queue::kUseLess);
    }
    const auto fitting = first_to_hold(bytes);
    if (fitting != free_.end()) {
      block = *fitting;
      free_.erase(fitting);
      return 0;
    }
    // The new one takes the place of the largest, so that their number stays at what a run needs at once.
    if (!free_.empty()) release(free_.back()), free_.pop_back();
    Status status;
    block.bytes = keeps ? std::min(with_room_to_grow(bytes), limit) : std::max<Index>(bytes, 1);
    block.memory = queue_.cl.clCreateBuffer(queue_.context, flags, block.bytes, nullptr, &status);
    if (block.memory) held_bytes += block.bytes, ++allocations;
    return queue_.check(status);
  }

  void give_back(Block block) {
    if (!keeps) return release(block);
    free_.insert(first_to_hold(block.bytes), block);
  }

  void clear() {
    for (Block block : free_) release(block);
    free_.clear();
  }

 private:
  static constexpr double kMiB = 1 << 20;
  static constexpr Index kSmallest = 64 << 10, kLargestStep = 64 << 20;

  static Index with_room_to_grow(Index bytes) {
    Index step = kSmallest;
    while (step < std::min(bytes, kLargestStep)) step *= 2;
    return round_up(std::max<Index>(bytes, 1), step);
  }

  std::vector<Block>::iterator first_to_hold(Index bytes) {
    return std::partition_point(free_.begin(), free_.end(), [&](const Block& each) { return each.bytes < bytes; });
  }

  void release(Block block) {
    held_bytes -= block.bytes;
    if (!queue_.is_abandoned) queue_.cl.clReleaseMemObject(block.memory);
  }

  Queue& queue_;
  // Smallest first.
  std::vector<Block> free_;
};

}  // namespace pl::gpu
