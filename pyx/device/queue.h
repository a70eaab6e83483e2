// One executor's commands to a device, which run in order. Functions that give an int raise an Error with -1.
#pragma once

#include <string>
#include <vector>

#include "engine/failure.h"
#include "kernels/tasks.h"
#include "opencl.h"

namespace pl::gpu {

#include "../../paddle_lite_py/opencl/kernels/arguments.cl"

struct Kernel {
  // Null if the device cannot run it.
  Handle handle = nullptr;
  std::string name;
  // The work-group that it needs, or the largest that it allows.
  Index group = 0;
  // For a tile of a product: the results of a work-group, how much of k it takes at a time, and its costs.
  Index m = 0, n = 0, step = 0;
  double step_latency = 0, step_work = 0, end_work = 0;
};

class Queue {
 public:
  Functions cl;
  Handle context = nullptr;
  std::string device_name;
  // In a forked child, a call into the driver would hang.
  bool is_abandoned = false;
  // While it is timed, the kernels that have been launched since `take_seconds`.
  std::string launched;

  ~Queue() {
    if (is_abandoned) return;
    for (Handle kernel : kernels_) cl.clReleaseKernel(kernel);
    for (Handle event : events_) cl.clReleaseEvent(event);
    if (queue_) cl.clReleaseCommandQueue(queue_);
  }

  int open(const std::vector<size_t>& functions, Handle opened_context, Handle device, const std::string& name) {
    std::memcpy(&cl, functions.data(), sizeof(cl));
    context = opened_context, device_ = device, device_name = name;
    return replace_queue(false);
  }

  int check(Status status) const {
    if (is_out_of_memory(status)) return fail("{} is out of memory. {}", device_name.c_str(), kUseLess);
    return status ? fail("OpenCL failed on {} with status {}", device_name.c_str(), status) : 0;
  }

  int create(Kernel& kernel, Handle program) {
    Status status;
    kernel.handle = cl.clCreateKernel(program, kernel.name.c_str(), &status);
    if (kernel.handle) kernels_.push_back(kernel.handle);
    return check(status);
  }

  Handle handle() const { return queue_; }
  bool is_timed() const { return is_timed_; }
  int set_timed(bool timed) { return timed == is_timed_ ? 0 : finish() < 0 ? -1 : replace_queue(timed); }
  int finish() { return check(cl.clFinish(queue_)); }

  // The kernel's pointers are `memory`, and `arguments` is the struct after them.
  template <class Arguments, class... Memory>
  int launch(const Kernel* kernel, Index groups, Index layers, Index group, const Arguments& arguments,
             Memory... memory) {
    const Handle pointers[] = {memory...};
    return enqueue(*kernel, groups, layers, group, pointers, sizeof...(memory), &arguments, sizeof(arguments));
  }

  // For a kernel that takes any work-group, and skips the items past the end.
  template <class Arguments, class... Memory>
  int launch_flat(const Kernel* kernel, Index items, const Arguments& arguments, Memory... memory) {
    const Index group = std::min(kernel->group, kFlatGroup);
    return launch(kernel, ceil_div(items, group), 1, group, arguments, memory...);
  }

  // Waits for the timed kernels, and gives their time by the device's clock.
  double take_seconds() {
    if (finish() < 0) return -1;
    uint64_t nanoseconds = 0;
    for (Handle event : events_) {
      uint64_t start = 0, end = 0;
      cl.clGetEventProfilingInfo(event, kStartTime, sizeof(start), &start, nullptr);
      cl.clGetEventProfilingInfo(event, kEndTime, sizeof(end), &end, nullptr);
      cl.clReleaseEvent(event);
      nanoseconds += end - start;
    }
    events_.clear();
    launched.clear();
    return nanoseconds * 1e-9;
  }

  static constexpr const char* kUseLess = "Use a smaller batch or input, precision='low', or device='cpu'";

 private:
  static constexpr Index kFlatGroup = 128;
  // Some drivers start nothing until they are told to.
  static constexpr int kLaunchesToAFlush = 16;

  int replace_queue(bool timed) {
    Status status;
    const Handle created = cl.clCreateCommandQueue(context, device_, timed ? kProfiled : 0, &status);
    if (check(status) < 0) return -1;
    if (queue_) cl.clReleaseCommandQueue(queue_);
    queue_ = created, is_timed_ = timed;
    return 0;
  }

  int enqueue(const Kernel& kernel, Index groups, Index layers, Index group, const Handle* pointers, uint32_t count,
              const void* arguments, size_t bytes) {
    Status status = cl.clSetKernelArg(kernel.handle, count, bytes, arguments);
    for (uint32_t at = 0; at < count && !status; ++at) {
      status = cl.clSetKernelArg(kernel.handle, at, sizeof(Handle), &pointers[at]);
    }
    const size_t items[] = {size_t(groups * group), size_t(layers)}, shape[] = {size_t(group), 1};
    Handle event = nullptr;
    if (!status) {
      status = cl.clEnqueueNDRangeKernel(queue_, kernel.handle, 2, nullptr, items, shape, 0, nullptr,
                                         is_timed_ ? &event : nullptr);
    }
    if (event) {
      events_.push_back(event);
      if (launched.find(kernel.name) == std::string::npos) launched += (launched.empty() ? "" : ",") + kernel.name;
    }
    if (!status && ++launches_ % kLaunchesToAFlush == 0) status = cl.clFlush(queue_);
    return check(status);
  }

  Handle device_ = nullptr, queue_ = nullptr;
  bool is_timed_ = false;
  unsigned launches_ = 0;
  std::vector<Handle> kernels_, events_;
};

}  // namespace pl::gpu
