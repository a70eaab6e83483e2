"""Find and open OpenCL devices."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator

import numpy as np
import pyopencl as cl

from ..framework import Error

_OUT_OF_MEMORY = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_RESOURCES,
    cl.status_code.OUT_OF_HOST_MEMORY,
    cl.status_code.INVALID_BUFFER_SIZE,
)
_USE_LESS = "Use a smaller batch or input, precision='low', or device='cpu'"

_opened: dict[int, Device] = {}
_lock = threading.Lock()
_started_in: list[int] = []


def check_process() -> None:
    """A driver's threads do not survive a fork, and a call into it would hang."""
    if not _started_in:
        _started_in.append(os.getpid())
    elif _started_in[0] != os.getpid():
        raise Error("OpenCL was in use before this process was forked; start workers with multiprocessing's 'spawn'")


def handles() -> list[cl.Device]:
    """Every usable device, GPUs first. A device's number is its position here."""
    check_process()
    found: list[cl.Device] = []
    # The loader and some drivers report "none" as an error.
    with contextlib.suppress(cl.Error):
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                found += [device for device in platform.get_devices() if device.available and device.compiler_available]
    if not found:
        raise Error(
            "no OpenCL device was found. Install your GPU's driver with its OpenCL part "
            "(or pocl-opencl-icd to run the kernels on the CPU), or use device='cpu'"
        )
    return sorted(found, key=lambda device: not is_gpu(device))


def is_gpu(handle: cl.Device) -> bool:
    return bool(handle.type & cl.device_type.GPU)


def has_tensor_cores(handle: cl.Device) -> bool:
    """Whether they can be reached, which takes NVIDIA's inline PTX."""
    return "cl_nv_device_attribute_query" in handle.extensions and handle.compute_capability_major_nv >= 8


def describe(handle: cl.Device) -> str:
    facts = [
        "GPU" if is_gpu(handle) else "not a GPU",
        f"{handle.max_compute_units} compute units",
        f"{handle.global_mem_size / 2**30:.1f} GiB",
        *["tensor cores"] * has_tensor_cores(handle),
        *["images"] * bool(handle.image_support),
    ]
    return f"{handle.name.strip()} ({handle.platform.name}, driver {handle.driver_version}): {', '.join(facts)}"


def open_device(name: str) -> Device:
    """The device that "opencl" or "opencl:N" names, shared by the whole process."""
    check_process()
    number = int(name.partition(":")[2] or 0)
    with _lock:
        if number not in _opened:
            found = handles()
            if number >= len(found):
                raise Error(f"there is no OpenCL device {number}; `paddle-lite-py devices` lists the {len(found)} here")
            _opened[number] = Device(found[number])
        return _opened[number]


class Device:
    def __init__(self, handle: cl.Device) -> None:
        self.handle, self.name = handle, handle.name.strip()
        self.is_gpu, self.tensor_cores = is_gpu(handle), has_tensor_cores(handle)
        self.cores = handle.max_compute_units
        self.group_size = min(128, 1 << handle.max_work_group_size.bit_length() - 1)
        self.largest_buffer = handle.max_mem_alloc_size
        self.identity = "\n".join([handle.platform.version, handle.name, handle.version, handle.driver_version])
        with self.failures():
            self.context = cl.Context([handle])

    def failure(self, error: cl.Error) -> Error:
        if getattr(error, "code", None) in _OUT_OF_MEMORY:
            return Error(f"{self.name} is out of memory ({error}). {_USE_LESS}")
        return Error(f"OpenCL failed on {self.name}: {error}")

    @contextlib.contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except cl.Error as error:
            raise self.failure(error) from None

    def queue(self, timed: bool = False) -> cl.CommandQueue:
        if timed:
            return cl.CommandQueue(self.context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        return cl.CommandQueue(self.context)

    def allocate(self, size: int, item_size: int = 4) -> cl.Buffer:
        # Kernels index with 32-bit integers.
        limit = min(self.largest_buffer, item_size << 31)
        if size > limit:
            raise Error(
                f"the model needs a buffer of {size / 2**20:.1f} MiB, "
                f"and {self.name} allows {limit / 2**20:.1f} MiB. {_USE_LESS}"
            )
        # PoCL would otherwise allocate at first use, where it can answer a failure only by ending the process.
        at_once = 0 if self.is_gpu else cl.mem_flags.ALLOC_HOST_PTR
        return cl.Buffer(self.context, cl.mem_flags.READ_WRITE | at_once, max(size, 16))

    def upload(self, queue: cl.CommandQueue, array: np.ndarray) -> cl.Buffer:
        buffer = self.allocate(array.nbytes, array.itemsize)
        if array.size:
            cl.enqueue_copy(queue, buffer, np.ascontiguousarray(array))
        return buffer
