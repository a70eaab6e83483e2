# cython: cdivision=True
"""The compiled half of what the segments of one executor share on a device. opencl/context.py has the rest."""

from libc.string cimport memset
from libcpp cimport bool as cpp_bool
from libcpp.memory cimport make_shared

from paddle_lite_py._native cimport gpu
from paddle_lite_py._native.gpu cimport gcd
from paddle_lite_py._native.kernels cimport Levels, kIdentity
from paddle_lite_py._native.shortlist cimport Shortlist
from paddle_lite_py._native.values cimport Value, fail

FUNCTION_NAMES = gpu.kFunctionNames.decode().split()
# In the order of CellKind.
CELL_KERNELS = ("simple_cell", "lstm", "projected_lstm", "gru_reset_before", "gru_reset_after")

# Fewer bytes than this are downloaded sooner than a kernel could pick from them.
cdef Index WORTH_A_SHORTLIST = 256 << 10


cdef Activation identity() noexcept nogil:
    return Activation(kIdentity, 1, 0, 0, 0, 1, 0, Levels(0, 0, 0, 0))


cdef Handle handle_of(buffer) except? NULL:
    """Of one of pyopencl's objects, or of None."""
    return NULL if buffer is None else <Handle><size_t>buffer.int_ptr


class DeviceWork:
    """What a profile shows in place of an operator."""

    def __init__(self, op_type, outputs, flops, method):
        self.type, self.outputs, self.flops, self.method = op_type, outputs, flops, f"opencl {method}"


cdef void _record_copy(void* listener, cpp_bool is_upload, void* name, double seconds) noexcept with gil:
    cdef Accelerator context = <Accelerator>listener
    if context.profile is not None:
        outputs = {"Out": ["" if name is NULL else <object>name]}
        work = DeviceWork("upload" if is_upload else "download", outputs, 0.0, "copy")
        context.profile.append(([work], context.clock() - seconds, context.clock()))


cdef class Accelerator(Context):
    """For tests and benchmarks, `forced_tile` and `forced_splits` override the choice for every convolution."""

    def __cinit__(self):
        self._owner = make_shared[Device]()
        self.driver, self._kernel_positions, self.forced_tile = self._owner.get(), {}, -1

    def __dealloc__(self):
        self.driver.queue.is_abandoned = Context.has_forked(self)

    def _open(self, device, bint half, bint tensor_cores, bint is_eager):
        cdef Device* opened = self.driver
        opened.queue.open(device.functions, handle_of(device.context), handle_of(device.handle), device.name.encode())
        opened.real_size, opened.on_copy, opened.listener = 2 if half else 4, _record_copy, <void*>self
        opened.pool.largest_buffer, opened.pool.keeps = device.largest_buffer, not self.low_memory
        opened.pool.flags = device.buffer_flags
        opened.staging.kernels, opened.staging.threads = self.kernels, self.threads
        self.cores, self.flops_per_second = device.cores, device.flops_per_second
        self.tensor_cores, self.is_eager = tensor_cores, is_eager

    cdef Kernel* kernel(self, str name) except NULL:
        """The place of a kernel that `_install` fills later."""
        if name not in self._kernel_positions:
            self._kernel_positions[name] = self._kernels.size()
            self._kernels.resize(self._kernels.size() + 1)
        cdef Kernel* found = &self._kernels[self._kernel_positions[name]]
        if name == "map":
            self._map = found
        if name == "shortlist":
            self._shortlist = found
        return found

    def _want(self, str name):
        self.kernel(name)

    @property
    def _missing(self):
        return [name for name in self._kernel_positions if self.kernel(name).handle is NULL]

    def _install(self, str name, built, bint is_tile=False):
        cdef Kernel* kernel = self.kernel(name)
        if kernel.handle is not NULL:
            return
        kernel.name, kernel.group = built.name.encode(), built.group
        kernel.m, kernel.n, kernel.step = built.form.tile
        kernel.step_latency, kernel.step_work, kernel.end_work = built.form.costs
        self.driver.queue.create(kernel[0], handle_of(built.program))
        if is_tile:
            self.tiles.push_back(kernel)

    @property
    def device_bytes(self):
        """Those of tensors, as opposed to weights."""
        return self.driver.pool.held_bytes

    @property
    def device_allocations(self):
        return self.driver.pool.allocations

    def release_arena(self):
        Context.release_arena(self)
        self.driver.pool.clear()
        self.driver.staging.clear()

    cdef int revive_after_fork(self) except -1:
        # A driver's threads do not survive a fork, and a call into it would hang.
        if self.has_forked():
            fail("OpenCL was in use before this process was forked; start workers with multiprocessing's 'spawn'")
        return 0

    cdef int begin_work(self) except -1 nogil:
        self.driver.release_temporaries()
        return self.driver.queue.set_timed(self.profile is not None)

    cdef int end_work(self) except -1 nogil:
        """For a step that times itself."""
        if self.profile is not None:
            self.driver.queue.take_seconds()
        return 0

    cdef int copy_on_device(self, const Loop& loop, Value* x, Value* y, Index first, bint keeps_y) except -1 nogil:
        self.begin_work()
        self.driver.send(x[0], NULL)
        if keeps_y:
            self.driver.send(y[0], NULL)
        elif not y.has_remote():
            self.driver.reserve(y[0], y.buffer.get().bytes // y.item_size, NULL)
        y.change_on_device()
        self.copy_loop(loop, self.driver.place_of(x[0]), self.driver.place_of(y[0]).from_(first))
        self.end_work()
        return 0

    cdef bint make_shortlist(self, Value* scores, float threshold, Shortlist* found) except -1 nogil:
        if scores.size * scores.item_size < WORTH_A_SHORTLIST and not self.is_eager:
            return False
        cdef Place counter, listed, x = self.driver.place_of(scores[0])
        cdef int zero = 0
        cdef Index lines = scores.shape.product(0, -1), capacity = found.begin(lines, scores.size)
        cdef gpu.ShortlistLines a = gpu.ShortlistLines(x.view(1), lines, scores.shape[-1], capacity, threshold)
        cdef Kernel* kernel = self._shortlist
        self.begin_work()
        self.driver.table(&zero, sizeof(zero), counter)
        self.driver.temporary(1, lines + capacity, found.kPairBytes, listed)
        self.driver.queue.launch(kernel, lines, 1, kernel.group, a, x.memory, counter.memory, listed.memory)
        while found.missing_bytes():
            self.driver.staging.download(listed.memory, found.room(), found.missing_bytes(), False)
            found.mark_filled()
        self.driver.release_temporaries()
        self.end_work()
        return found.is_whole()

    cdef int copy_loop(self, const Loop& loop, Place x, Place out) except -1 nogil:
        cdef Strided source, target
        cdef Dims dims
        source.place, target.place = x, out
        for axis in range(loop.rank):
            dims.push(loop.dims[axis])
            target.strides.push(loop.strides[0][axis])
            source.strides.push(loop.strides[1][axis])
        return self.copy(dims, target, source) if dims.product() else 0

    cdef int copy(self, Dims dims, Strided out, Strided x) except -1 nogil:
        return self.map(dims, out, x, NULL, NULL, gpu.FIRST, identity())

    cdef int map(
        self, Dims dims, Strided out, Strided x, Strided* y, Place* z, int kind, const Activation& function
    ) except -1 nogil:
        """out = function(x `kind` y). z is the addend of MULTIPLY_ADD, and has the strides of y."""
        cdef gpu.Map a
        cdef Place nowhere
        memset(&a, 0, sizeof(a))
        _merge_axes(&a, dims, out.strides, x.strides, x.strides if y is NULL else y.strides)
        a.kind, a.activation, a.count = kind, function, (a.dims[0] + 3) // 4
        for axis in range(1, a.rank):
            a.count *= a.dims[axis]
        a.out, a.x = _view_in(&a, out.place, a.out_strides), _view_in(&a, x.place, a.x_strides)
        cdef Place second = nowhere if y is NULL else y.place, third = nowhere if z is NULL else z[0]
        a.y, a.z = _view_in(&a, second, a.y_strides), _view_in(&a, third, a.y_strides)
        return self.driver.queue.launch_flat(
            self._map, a.count, a, x.place.memory, second.memory, third.memory, out.place.memory
        )


cdef int _merge_axes(gpu.Map* a, Dims dims, Dims out, Dims x, Dims y) except -1 nogil:
    """Fills in the loop, fastest axis first. Neighbours that every operand walks as one become one."""
    cdef int last = 0
    cdef Index axis, size
    a.dims[0] = a.out_strides[0] = a.x_strides[0] = a.y_strides[0] = 1
    for axis in reversed(range(dims.rank)):
        if dims[axis] == 1:
            continue
        size = a.dims[last]
        if size == 1 and out[axis] == 1:
            a.dims[0], a.x_strides[0], a.y_strides[0] = dims[axis], x[axis], y[axis]
        elif (
            out[axis] == size * a.out_strides[last]
            and x[axis] == size * a.x_strides[last]
            and y[axis] == size * a.y_strides[last]
        ):
            a.dims[last] *= dims[axis]
        elif last + 1 == gpu.MAP_AXES:
            fail("a loop over {} has too many axes for the device", dims)
        else:
            last += 1
            a.dims[last], a.out_strides[last] = dims[axis], out[axis]
            a.x_strides[last], a.y_strides[last] = x[axis], y[axis]
    a.rank = last + 1
    return 0


cdef gpu.View _view_in(gpu.Map* a, Place place, const int* strides) noexcept nogil:
    """With the pitch that decides its alignment in this loop."""
    cdef Index pitch = 0
    for axis in range(1, a.rank):
        pitch = gcd(pitch, strides[axis])
    return place.with_pitch(pitch).view(a.dims[0])
