"""Find and open OpenCL devices."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import os
import sys
import threading
from collections.abc import Iterator
from typing import cast

import numpy as np
import pyopencl as cl

from .._native.accelerator import FUNCTION_NAMES
from ..framework import Error
from .forms import LARGEST_GROUP

_OUT_OF_MEMORY = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_RESOURCES,
    cl.status_code.OUT_OF_HOST_MEMORY,
    cl.status_code.INVALID_BUFFER_SIZE,
)
_USE_LESS = "Use a smaller batch or input, precision='low', or device='cpu'"
# What a compute unit gets done in a cycle. It is a guess, since OpenCL does not tell a unit's width.
_FLOPS_PER_CYCLE = 32
# A reduction keeps a float4 for each work-item.
_LOCAL_BYTES_PER_ITEM = 16

_opened: dict[int, Device] = {}
_lock = threading.Lock()
_started_in: list[int] = []


def check_process() -> None:
    """A driver's threads do not survive a fork, and a call into it would hang."""
    if not _started_in:
        _started_in.append(os.getpid())
    elif _started_in[0] != os.getpid():
        raise Error("OpenCL was in use before this process was forked; start workers with multiprocessing's 'spawn'")


def _each_handle() -> Iterator[cl.Device]:
    """GPUs come first, and at once, since it takes a driver some time to list its devices."""
    check_process()
    others: list[cl.Device] = []
    # The loader and some drivers report "none" as an error.
    with contextlib.suppress(cl.Error):
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                usable = [device for device in platform.get_devices() if device.available and device.compiler_available]
                yield from filter(is_gpu, usable)
                others += itertools.filterfalse(is_gpu, usable)
    yield from others


def handles(most: int | None = None) -> list[cl.Device]:
    """The usable devices. A device's number is its position here."""
    found = list(itertools.islice(_each_handle(), most))
    if not found:
        raise Error(
            "no OpenCL device was found. Install your GPU's driver with its OpenCL part "
            "(or pocl-opencl-icd to run the kernels on the CPU), or use device='cpu'"
        )
    return found


def _function_addresses() -> list[int | None]:
    """For the engine, from the library that pyopencl has loaded."""
    library = ctypes.CDLL("OpenCL.dll" if sys.platform == "win32" else cl._cl.__file__)
    return [ctypes.cast(library[name], ctypes.c_void_p).value for name in FUNCTION_NAMES]


def is_gpu(handle: cl.Device) -> bool:
    return bool(handle.type & cl.device_type.GPU)


def is_nvidia(handle: cl.Device) -> bool:
    return "cl_nv_device_attribute_query" in handle.extensions


def has_tensor_cores(handle: cl.Device) -> bool:
    """Whether they can be reached, which takes NVIDIA's inline PTX."""
    return is_nvidia(handle) and handle.compute_capability_major_nv >= 8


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
            found = handles(number + 1)
            if number >= len(found):
                raise Error(f"there is no OpenCL device {number}; `paddle-lite-py devices` lists the {len(found)} here")
            _opened[number] = Device(found[number], number)
        return _opened[number]


class Device:
    def __init__(self, handle: cl.Device, number: int) -> None:
        self.handle, self.number, self.name = handle, number, handle.name.strip()
        self.is_gpu, self.is_nvidia, self.tensor_cores = is_gpu(handle), is_nvidia(handle), has_tensor_cores(handle)
        self.cores = handle.max_compute_units
        self.flops_per_second = self.cores * max(handle.max_clock_frequency, 1) * 1e6 * _FLOPS_PER_CYCLE
        self.largest_group = min(handle.max_work_group_size, handle.max_work_item_sizes[0])
        self.local_bytes, self.largest_buffer = handle.local_mem_size, handle.max_mem_alloc_size
        # PoCL would otherwise allocate at first use, where it can answer a failure only by ending the process.
        self.buffer_flags = cl.mem_flags.READ_WRITE | (0 if self.is_gpu else cl.mem_flags.ALLOC_HOST_PTR)
        self.functions = _function_addresses()
        self.identity = "\n".join([handle.platform.version, handle.name, handle.version, handle.driver_version])
        with self.failures():
            self.context = cl.Context([handle])
            # For weights and images. Each executor has another.
            self.queue = cl.CommandQueue(self.context)

    @property
    def group_size(self) -> int:
        """The largest work-group of a kernel that takes any."""
        most = min(LARGEST_GROUP, self.largest_group, self.local_bytes // _LOCAL_BYTES_PER_ITEM)
        return 1 << most.bit_length() - 1

    def limits_of(self, program: cl.Program, name: str) -> tuple[int, int]:
        """A kernel's largest work-group, and the local memory that it uses."""
        kernel, info = cl.Kernel(program, name), cl.kernel_work_group_info
        largest = kernel.get_work_group_info(info.WORK_GROUP_SIZE, self.handle)
        return cast(int, largest), cast(int, kernel.get_work_group_info(info.LOCAL_MEM_SIZE, self.handle))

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

    def allocate(self, size: int, item_size: int = 4) -> cl.Buffer:
        # Kernels index with 32-bit integers.
        limit = min(self.largest_buffer, item_size << 31)
        if size > limit:
            raise Error(
                f"the model needs a buffer of {size / 2**20:.1f} MiB, "
                f"and {self.name} allows {limit / 2**20:.1f} MiB. {_USE_LESS}"
            )
        return cl.Buffer(self.context, self.buffer_flags, max(size, 16))

    def upload(self, array: np.ndarray) -> cl.Buffer:
        """It is there when this returns, so that any queue may read it."""
        with self.failures():
            buffer = self.allocate(array.nbytes, array.itemsize)
            if array.size:
                cl.enqueue_copy(self.queue, buffer, np.ascontiguousarray(array))
                self.queue.finish()
        return buffer
