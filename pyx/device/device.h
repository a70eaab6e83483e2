// Keeps the engine's buffers and their copies on the device in step. A copy is made only when its side is read.
#pragma once

#include <chrono>
#include <memory>
#include <numeric>

#include "engine/value.h"
#include "pool.h"
#include "staging.h"

namespace pl::gpu {

// Where a tensor's rows lie on the device.
struct Place {
  Handle memory = nullptr;
  Index at = 0, pitch = 0;

  Place from(Index offset) const { return {memory, at + offset, pitch}; }
  Place with_pitch(Index other) const { return {memory, at, other}; }
  View view(Index columns) const {
    constexpr Index kWidestLoad = 8;
    return {int(at), int(pitch), int(std::gcd(std::gcd(kWidestLoad, at), std::gcd(pitch, columns)))};
  }
};

// The tensor that owns the memory.
inline Tensor* root_of(Tensor* tensor) { return tensor->given ? tensor : tensor->root; }

class Device : public std::enable_shared_from_this<Device> {
 public:
  Queue queue;
  Pool pool{queue};
  Staging staging{queue};
  // The bytes of a float there: 2 or 4.
  Index real_size = 4;
  // Told of each copy while the queue is timed. `name` is what the copy's buffer was last labelled with.
  void (*on_copy)(void* listener, bool is_upload, void* name, double seconds) = nullptr;
  void* listener = nullptr;

  ~Device() { release_temporaries(); }

  // Lets kernels read the buffer of `value`.
  int send(const Value& value, void* name) {
    Buffer& buffer = *value.buffer.get();
    if (buffer.remote) return 0;
    if (reserve(value, buffer.bytes / value.item_size, name) < 0) return -1;
    const Mirror& mirror = mirror_of(buffer);
    const int status = timed(
        true, name, [&] { return staging.upload(mirror.block.memory, buffer.data, mirror.bytes, mirror.has_halves); });
    buffer.remote->is_newer = false;
    if (status < 0) buffer.remote.reset();
    return status;
  }

  // Gives the buffer of `value` room for `items` on the device, for kernels to write.
  int reserve(const Value& value, Index items, void* name) {
    auto mirror = std::make_unique<Mirror>(shared_from_this(), value, items, name);
    if (pool.take(mirror->bytes, mirror->item_size, mirror->block) < 0) return -1;
    mirror->is_pooled = mirror->is_newer = true;
    value.buffer.get()->remote = std::move(mirror);
    return 0;
  }

  // For a constant, which `memory` already holds.
  void adopt(const Value& value, Handle memory) {
    auto mirror = std::make_unique<Mirror>(shared_from_this(), value, value.size, nullptr);
    mirror->block.memory = memory;
    value.buffer.get()->remote = std::move(mirror);
  }

  // For one that has a buffer of its own.
  Place place_of(const Value& value) const {
    Buffer& buffer = *value.buffer.get();
    return {mirror_of(buffer).block.memory, (value.data - buffer.data) / value.item_size, value.pitch};
  }

  // Null, or one that is empty, has no memory.
  Place place_of(Tensor* tensor) const {
    if (!tensor || !tensor->size) return {};
    const Index offset = tensor->given ? 0 : tensor->root_offset / tensor->item_size;
    return place_of(*root_of(tensor)).from(offset).with_pitch(tensor->pitch);
  }

  // These two last until `release_temporaries`.
  int temporary(Index rows, Index columns, Index item_size, Place& place) {
    Block block;
    if (pool.take(rows * columns * item_size, item_size, block) < 0) return -1;
    temporaries_.push_back(block);
    place = {block.memory, 0, columns};
    return 0;
  }

  int table(const void* data, Index bytes, Place& place) {
    if (temporary(1, bytes, 1, place) < 0) return -1;
    return staging.upload(place.memory, static_cast<const char*>(data), bytes, false);
  }

  void release_temporaries() {
    for (Block block : temporaries_) pool.give_back(block);
    temporaries_.clear();
  }

 private:
  struct Mirror : Remote {
    std::shared_ptr<Device> device;
    Block block;
    bool has_halves, is_pooled = false;
    Index item_size, bytes;
    void* name;

    Mirror(std::shared_ptr<Device> owner, const Value& value, Index items, void* label)
        : device(std::move(owner)),
          has_halves(value.dtype == kFloat32 && device->real_size == 2),
          item_size(has_halves ? 2 : value.item_size),
          bytes(items * item_size),
          name(label) {}

    ~Mirror() override {
      if (is_pooled) device->pool.give_back(block);
    }

    int fetch(char* to) override {
      return device->timed(false, name, [&] { return device->staging.download(block.memory, to, bytes, has_halves); });
    }
  };

  static Mirror& mirror_of(Buffer& buffer) { return static_cast<Mirror&>(*buffer.remote); }

  template <class Copy>
  int timed(bool is_upload, void* name, const Copy& copy) {
    if (!queue.is_timed()) return copy();
    const auto start = std::chrono::steady_clock::now();
    if (copy() < 0 || queue.finish() < 0) return -1;
    on_copy(listener, is_upload, name, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    return 0;
  }

  std::vector<Block> temporaries_;
};

}  // namespace pl::gpu
