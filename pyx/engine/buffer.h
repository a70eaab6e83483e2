// Counted references to memory: the engine's own, or that of a Python object.
#pragma once

#include <Python.h>

#include <atomic>
#include <memory>
#include <new>
#include <utility>

#include "dims.h"

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace pl {

// A copy of a buffer's items on a device. It is dropped when the host's change.
struct Remote {
  // The host's items are out of date.
  bool is_newer = false;

  virtual ~Remote() = default;
  virtual int fetch(char* to) = 0;
};

struct Buffer {
  std::atomic<int> references{1};
  char* data = nullptr;
  Index bytes = 0;
  // The Python object whose memory this is. The engine never writes into such a buffer.
  PyObject* owner = nullptr;
  // A plan keeps it for later runs.
  bool read_only = false;
  // For a tensor that grows: its shape so far, which has room to reach `capacity` along `growing_axis`.
  Dims filled;
  Index growing_axis = -1, capacity = 0;
  std::unique_ptr<Remote> remote;
};

class BufferRef {
 public:
  BufferRef() = default;
  BufferRef(const BufferRef& other) : buffer_(other.buffer_) {
    if (buffer_) buffer_->references.fetch_add(1, std::memory_order_relaxed);
  }
  BufferRef(BufferRef&& other) noexcept : buffer_(std::exchange(other.buffer_, nullptr)) {}
  BufferRef& operator=(BufferRef other) noexcept {
    std::swap(buffer_, other.buffer_);
    return *this;
  }
  ~BufferRef() { reset(); }

  Buffer* get() const { return buffer_; }
  // Whether the holder may write into it unseen.
  bool is_private() const {
    return buffer_ && !buffer_->owner && !buffer_->read_only &&
           buffer_->references.load(std::memory_order_acquire) == 1;
  }

  // Uninitialised bytes that start on a cache line. Returns false if there is no memory.
  bool allocate(Index bytes) {
    reset();
    // Python's allocator needs no GIL, and lets tracemalloc see the tensors.
    void* memory = PyMem_RawMalloc(sizeof(Buffer) + kCacheLine + bytes);
    if (!memory) return false;
    buffer_ = new (memory) Buffer;
    char* start = reinterpret_cast<char*>(buffer_ + 1);
    buffer_->data = start + (-reinterpret_cast<uintptr_t>(start) & (kCacheLine - 1));
    buffer_->bytes = bytes;
    if (bytes >= kWorthHugePages) ask_for_huge_pages();
    return true;
  }

  // Needs the GIL.
  bool borrow(PyObject* owner, char* data, Index bytes) {
    if (!allocate(0)) return false;
    Py_INCREF(owner);
    buffer_->owner = owner, buffer_->data = data, buffer_->bytes = bytes;
    return true;
  }

  void reset() {
    Buffer* buffer = std::exchange(buffer_, nullptr);
    if (!buffer || buffer->references.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
    if (buffer->owner) {
      const PyGILState_STATE state = PyGILState_Ensure();
      Py_DECREF(buffer->owner);
      PyGILState_Release(state);
    }
    buffer->~Buffer();
    PyMem_RawFree(buffer);
  }

 private:
  static constexpr Index kCacheLine = 64, kPage = 4096;
  // They make first use several times cheaper. NumPy starts at the same size.
  static constexpr Index kWorthHugePages = 4 << 20;

  void ask_for_huge_pages() {
#if defined(MADV_HUGEPAGE)
    const Index skipped = -reinterpret_cast<uintptr_t>(buffer_->data) & (kPage - 1);
    madvise(buffer_->data + skipped, buffer_->bytes - skipped, MADV_HUGEPAGE);
#endif
  }

  Buffer* buffer_ = nullptr;
};

}  // namespace pl
