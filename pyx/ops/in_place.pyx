"""Operators that write into the memory of an input, so that a loop's turn does not copy what earlier turns made."""

from libcpp.vector cimport vector

from paddle_lite_py._native.operator import register
from paddle_lite_py.ops._operands import listed_values

from paddle_lite_py._native.cell cimport as_array, load_array, numpy_dtype
from paddle_lite_py._native.compiled cimport (
    DynamicOperator, Side, can_stay_on_device, kAtHome, kOnDevice, kOnDeviceKeeping,
)
from paddle_lite_py._native.joining cimport Joined, concatenated, join_lods, measure_concat
from paddle_lite_py._native.kernels cimport Index, Loop
from paddle_lite_py._native.slicing cimport Range, resolve_range
from paddle_lite_py._native.typed cimport dims_from
from paddle_lite_py._native.values cimport (
    Buffer, Dims, Numbers, Tensor, TensorPointer, Value, axis_of, dense_strides, fail, kUnset, loop_over, repeated,
)

# A tensor that has to move gets this many times the room that it needs, so that each item moves about once in all.
cdef Index GROWTH = 2


cdef class Append(DynamicOperator):
    """`concat`, for a first input that is the result of the turn before.

    The result has room to grow along the axis. If the first input is the latest tensor in such a buffer, the others
    are written after it. That changes no item that an earlier result can see, so those may still be in use.
    """

    cdef vector[TensorPointer] parts
    cdef Tensor* out
    cdef Numbers axis
    cdef Joined joined

    anywhere_slots = strided_slots = ("X",)
    device_kernels = ("map",)
    _infers_from_any = True

    cdef int connect(self) except -1:
        self.parts, self.out, self.axis = self.arguments("X"), self.result("Out"), self.numbers("axis", (), 0)
        return 0

    cdef int infer(self) except -1 nogil:
        measure_concat(self.parts, self.axis, &self.joined)
        self.declare(self.out, self.joined.shape, self.joined.dtype)
        return join_lods(self.parts, &self.out.lod) if self.joined.axis == 0 else 0

    cdef bint has_room(self, Tensor* first) noexcept nogil:
        cdef Buffer* buffer = first.buffer.get()
        if not first.size or buffer.growing_axis != self.joined.axis or first.data != buffer.data:
            return False
        return first.shape == buffer.filled and self.out.shape[self.joined.axis] <= buffer.capacity

    cdef int execute(self) except -1 nogil:
        cdef Tensor* out = self.out
        cdef Tensor* first = self.parts[0]
        self.infer()
        if self.joined.mixes_dtypes:
            self.uses_numpy = True
            return self.execute_in_numpy()
        cdef Index axis = self.joined.axis
        cdef bint in_place = self.has_room(first)
        if in_place:
            out.buffer, out.data = first.buffer, first.data
        else:
            out.allocate_bytes(GROWTH * out.size * out.item_size)
            out.buffer.get().growing_axis, out.buffer.get().capacity = axis, GROWTH * out.shape[axis]
        out.buffer.get().filled = out.shape
        if out.shape.product(0, axis) > 1:
            out.roomy_axis, out.room = axis, out.buffer.get().capacity
        return self.copy_parts(in_place)

    cdef int copy_parts(self, bint skips_first) except -1 nogil:
        cdef Index axis = self.joined.axis, first = 0
        cdef Side side = kAtHome
        cdef Tensor* part
        cdef Dims strides
        cdef Loop loop
        for part in self.parts:
            if can_stay_on_device(part):
                side = kOnDeviceKeeping if skips_first else kOnDevice
        loop_over(loop, self.out[0])
        for position in range(self.parts.size()):
            part = self.parts[position]
            if not part.size:
                continue
            strides = part.strides()
            loop.dims[axis] = part.shape[axis] if strides.rank else 1
            for each in range(strides.rank):
                loop.strides[1][each] = strides[each]
            if position or not skips_first:
                self.copy_into(loop, part, self.out, first, side)
            first += loop.dims[axis] * loop.strides[0][axis]
        return 0

    def compute_general(self):
        self.set_output("Out", concatenated(self.input_list("X"), self.joined.axis))


cdef class SetValue(DynamicOperator):
    """Assignment to a slice."""

    cdef Tensor* x
    cdef Tensor* given
    cdef Tensor* out
    cdef Numbers axes, starts, ends, steps
    cdef Dims dropped, added
    cdef bint as_python
    # The values in the attributes, or those of `given`, in the dtype of the input.
    cdef Value converted

    lod_from = "Input"
    anywhere_slots = ("Input", "ValueTensor")
    device_kernels = ("map",)

    def prepare(self):
        self.dropped = dims_from(self.ints("decrease_axes", default=[]))
        self.added = dims_from(self.ints("none_axes", default=[]))
        self.as_python = self.attr("python_bounds", False)

    cdef int connect(self) except -1:
        self.x, self.given, self.out = self.argument("Input"), self.optional_argument("ValueTensor"), self.result("Out")
        self.axes = self.numbers("axes", (), [])
        self.starts = self.numbers("starts", ("StartsTensorList",), [])
        self.ends = self.numbers("ends", ("EndsTensorList",), [])
        self.steps = self.numbers("steps", ("StepsTensorList",), [])
        return 0

    cdef int infer(self) except -1 nogil:
        return self.declare(self.out, self.x.shape, self.x.dtype)

    cdef int execute(self) except -1 nogil:
        cdef Loop loop
        cdef bint on_device = self.stays_on_device()
        if on_device:
            self.take_on_device()
        else:
            self.take_for_writing(self.out, self.x)
        loop_over(loop, self.out[0])
        cdef Index offset = self.select(&loop)
        for axis in range(loop.rank):
            if not loop.dims[axis]:
                return 0
        cdef Value* values = self.values()
        self.read_values(&loop, values.shape)
        return self.copy_into(loop, values, self.out, offset, kOnDeviceKeeping if on_device else kAtHome)

    cdef bint stays_on_device(self) noexcept nogil:
        if self.given is not NULL and self.given.dtype == self.x.dtype and can_stay_on_device(self.given):
            return self.x.size > 0
        return can_stay_on_device(self.x)

    cdef int take_on_device(self) except -1 nogil:
        """As `take_for_writing`."""
        cdef Loop loop
        if self.x.buffer.is_private():
            self.out.share(self.x[0])
            return 0
        self.create(self.out, self.x.shape, self.x.dtype)
        self.out.lod = self.x.lod
        loop_over(loop, self.out[0])
        for axis in range(loop.rank):
            loop.strides[1][axis] = loop.strides[0][axis]
        return self.copy_into(loop, self.x, self.out, 0, kOnDevice)

    cdef Index select(self, Loop* loop) except -1 nogil:
        """Narrow the loop to the slice, and return the offset of its first item."""
        cdef Dims axes, starts, ends, steps
        cdef Dims strides = self.out.strides(), first = repeated(0, loop.rank)
        cdef Index axis, size, offset = 0
        cdef Range kept
        self.axes.read(axes)
        self.starts.read(starts)
        self.ends.read(ends)
        self.steps.read(steps)
        if steps.rank == 0:
            steps = repeated(1, axes.rank)
        if not axes.rank == starts.rank == ends.rank == steps.rank or (axes.rank and not loop.rank):
            fail("axes {}, starts {}, ends {} and steps {} do not fit", axes, starts, ends, steps)
        for position in range(axes.rank):
            axis = axis_of(axes[position], loop.rank)
            size = self.out.shape[axis]
            resolve_range(starts[position], ends[position], steps[position], size, self.as_python, &kept)
            loop.dims[axis], first[axis] = kept.length, kept.start if kept.length else 0
            loop.strides[0][axis] = kept.step * strides[axis] if kept.length > 1 else 0
        for axis in range(loop.rank):
            offset += first[axis] * strides[axis]
        return offset

    cdef int read_values(self, Loop* loop, Dims shape) except -1 nogil:
        """They broadcast against the shape that the indexing expression had in Python."""
        cdef Dims strides = dense_strides(shape)
        cdef Index axis, remaining = shape.rank
        cdef bint fits = True
        for position in range(self.added.rank):
            if self.added[position] >= loop.rank and remaining:
                remaining -= 1
                fits = fits and shape[remaining] == 1
        for axis in reversed(range(loop.rank)):
            if self.dropped.count(axis):
                loop.dims[axis] = 1
            elif remaining:
                remaining -= 1
                fits = fits and shape[remaining] in (1, loop.dims[axis])
                loop.strides[1][axis] = 0 if shape[remaining] == 1 else strides[remaining]
            for _ in range(min(self.added.count(axis), remaining)):
                remaining -= 1
                fits = fits and shape[remaining] == 1
        if not fits or shape.product(0, remaining) != 1:
            fail("values of shape {} do not broadcast to the slice", shape)
        return 0

    cdef Value* values(self) except NULL nogil:
        if self.given is not NULL and self.given.dtype == self.x.dtype:
            return self.given
        if self.given is not NULL or self.converted.kind == kUnset or self.converted.dtype != self.x.dtype:
            self.convert()
        return &self.converted

    cdef int convert(self) except -1 with gil:
        dtype = numpy_dtype(self.x.dtype)
        values = listed_values(self, dtype) if self.given is NULL else as_array(self.given).astype(dtype)
        return load_array(&self.converted, values, [])


register("append")(Append)
register("set_value")(SetValue)
