// The part of OpenCL that a run calls. The functions are those of the library that pyopencl has loaded, so that neither
// headers nor a library are needed to build.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pl::gpu {

using Handle = void*;
using Status = int32_t;

constexpr uint64_t kReadWrite = 1, kHostAllocated = 1 << 4, kMapReadWrite = 3, kProfiled = 2;
constexpr uint32_t kStartTime = 0x1282, kEndTime = 0x1283;

// Allocation failure, out of resources, out of host memory, and invalid buffer size.
constexpr bool is_out_of_memory(Status status) { return status == -4 || status == -5 || status == -6 || status == -61; }

#define PL_OPENCL(X)                                                                                                \
  X(Handle, clCreateCommandQueue, (Handle context, Handle device, uint64_t properties, Status*))                    \
  X(Status, clReleaseCommandQueue, (Handle))                                                                        \
  X(Handle, clCreateKernel, (Handle program, const char* name, Status*))                                            \
  X(Status, clReleaseKernel, (Handle))                                                                              \
  X(Handle, clCreateBuffer, (Handle context, uint64_t flags, size_t, void*, Status*))                               \
  X(Status, clReleaseMemObject, (Handle))                                                                           \
  X(void*, clEnqueueMapBuffer,                                                                                      \
    (Handle queue, Handle, uint32_t waits, uint64_t flags, size_t at, size_t, uint32_t, Handle*, Handle*, Status*)) \
  X(Status, clEnqueueUnmapMemObject, (Handle queue, Handle, void*, uint32_t, Handle*, Handle*))                     \
  X(Status, clEnqueueWriteBuffer,                                                                                   \
    (Handle queue, Handle, uint32_t waits, size_t at, size_t, const void*, uint32_t, Handle*, Handle*))             \
  X(Status, clEnqueueReadBuffer,                                                                                    \
    (Handle queue, Handle, uint32_t waits, size_t at, size_t, void*, uint32_t, Handle*, Handle*))                   \
  X(Status, clSetKernelArg, (Handle kernel, uint32_t position, size_t, const void*))                                \
  X(Status, clEnqueueNDRangeKernel,                                                                                 \
    (Handle queue, Handle kernel, uint32_t axes, const size_t*, const size_t* items, const size_t* group, uint32_t, \
     Handle*, Handle* event))                                                                                       \
  X(Status, clGetEventProfilingInfo, (Handle event, uint32_t which, size_t, void*, size_t*))                        \
  X(Status, clReleaseEvent, (Handle))                                                                               \
  X(Status, clFlush, (Handle queue))                                                                                \
  X(Status, clFinish, (Handle queue))

struct Functions {
#define PL_FIELD(result, name, parameters) result(*name) parameters;
  PL_OPENCL(PL_FIELD)
#undef PL_FIELD
};

#define PL_NAME(result, name, parameters) #name " "
constexpr const char* kFunctionNames = PL_OPENCL(PL_NAME);
#undef PL_NAME

}  // namespace pl::gpu
