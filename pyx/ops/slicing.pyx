"""Operators that rearrange one input, of any data type: transposes, slices, broadcasts and rolls."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import LoDTensor
from paddle_lite_py.framework.access import array_of, held_by, hold, lod_of

from paddle_lite_py._native.cell cimport tuple_of
from paddle_lite_py._native.kernels cimport kMaxRank
from paddle_lite_py._native.parameters cimport Block, GatherParameters
from paddle_lite_py._native.reshape cimport resolve_shape
from paddle_lite_py._native.typed cimport dims_from
from paddle_lite_py._native.values cimport (
    Numbers, axis_of, dense_strides, differ, dims_of, fail, kInt32, kInt64, kUnknown, kUnknownRank, known, repeated,
)

# Paddle writes an open end as the largest int32, or more.
cdef Index OPEN_END = (<Index>1 << 31) - 1


cdef class StridedView(PlannedOperator):
    """A subclass declares `y`, and plans with `plan_view`."""

    strided_slots = ("X", "Input")
    moves_items = True

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    cdef int connect(self) except -1:
        self.x, self.y = self.argument(self.data_slots[0]), self.result("Out")
        return 0

    cdef int plan_view(self, Dims dims, Dims strides, Index offset) except -1 nogil:
        """The result is the items of `x` at `offset`, with these dims and strides. A contiguous one is free."""
        cdef Loop* loop = &self.parameters.loop
        cdef Dims dense = dense_strides(dims)
        cdef bint contiguous = True
        loop.rank, self.parameters.offset = 0, offset
        for axis in range(dims.rank):
            if dims[axis] == 1:
                continue
            if loop.rank == kMaxRank:
                return self.use_numpy()
            loop.dims[loop.rank] = dims[axis]
            loop.strides[0][loop.rank], loop.strides[1][loop.rank] = dense[axis], strides[axis]
            loop.strides[2][loop.rank] = 0
            loop.rank += 1
            contiguous = contiguous and strides[axis] == dense[axis]
        if contiguous:
            self.y.view(self.x, offset)
        return 0

    cdef int execute(self) except -1 nogil:
        cdef Index size = self.x.item_size
        cdef char* first = self.x.data + self.parameters.offset * size
        self.kernels.copy(self.parameters.loop, size, first, self.y.data, self.context.threads[0])
        return 0


cdef Dims _permuted(Dims dims, Dims axes) noexcept nogil:
    for axis in range(axes.rank):
        axes[axis] = dims[axes[axis]]
    return axes


cdef class Transpose2(StridedView):
    cdef Numbers given_axes
    cdef Dims axes

    _infers_from_any = True

    cdef int connect(self) except -1:
        self.given_axes = self.numbers("axis")
        return StridedView.connect(self)

    cdef int infer(self) except -1 nogil:
        cdef Dims given
        self.given_axes.read_known(given)
        cdef Dims shape = repeated(kUnknown, given.rank) if self.x.shape.rank == kUnknownRank else self.x.shape
        self.axes = given
        for axis in range(given.rank):
            self.axes[axis] = given[axis] + (given.rank if given[axis] < 0 else 0)
        for axis in range(max(given.rank, shape.rank)):
            if given.rank != shape.rank or self.axes.count(axis) != 1:
                fail("axis {} is not a permutation of the {} axes of the input", given, shape.rank)
        return self.declare(self.y, _permuted(shape, self.axes), self.x.dtype)

    cdef int plan(self) except -1 nogil:
        return self.plan_view(self.y.shape, _permuted(self.x.strides(), self.axes), 0)


cdef class ShufflePixels(StridedView):
    """A channel shuffle that was spelled as reshape, transpose and reshape, moved to channels-last images.

    `grouped` and `shape` are what those reshapes asked for. At some sizes they mix pixels too, which NumPy then does.
    A plain shuffle gives `groups` instead.
    """

    cdef Numbers given_grouped, given_shape
    cdef Dims grouped, shape
    cdef Index groups

    cdef int connect(self) except -1:
        self.groups = self.attr("groups", 0)
        self.given_grouped = self.numbers("grouped", ("Grouped",), [])
        self.given_shape = self.numbers("shape", ("Shape",), [])
        return StridedView.connect(self)

    cdef int infer(self) except -1 nogil:
        self.given_grouped.read(self.grouped)
        self.given_shape.read(self.shape)
        if self.groups and self.x.shape.rank == 4:
            self.shape = _permuted(self.x.shape, dims_of(0, 3, 1, 2))
            self.grouped = dims_of(self.shape[0], self.groups, -1) + self.shape.part(2)
        if self.x.shape.rank != 4 or self.grouped.rank != 5 or self.shape.rank != 4:
            fail("a tensor of shape {} cannot be shuffled by way of {}", self.x.shape, self.grouped)
        resolve_shape(_permuted(self.x.shape, dims_of(0, 3, 1, 2)), &self.grouped)
        resolve_shape(_permuted(self.grouped, dims_of(0, 2, 1, 3, 4)), &self.shape)
        return self.declare(self.y, _permuted(self.shape, dims_of(0, 2, 3, 1)), self.x.dtype)

    cdef int plan(self) except -1 nogil:
        cdef Index groups = self.grouped[1], members = self.grouped[2], channels = self.x.shape[3]
        if not self.grouped[0] == self.shape[0] == self.x.shape[0] or not groups * members == self.shape[1] == channels:
            return self.use_numpy()
        return self.plan_view(dims_of(self.x.size // channels, members, groups), dims_of(channels, 1, members), 0)

    def compute_general(self):
        grouped = self.input("X").transpose(0, 3, 1, 2).reshape(tuple_of(self.grouped))
        self.set_output("Out", grouped.swapaxes(1, 2).reshape(tuple_of(self.shape)).transpose(0, 2, 3, 1))


cdef class Broadcast(StridedView):
    """Repeats X to the shape that a subclass infers."""

    cdef int plan(self) except -1 nogil:
        cdef Dims strides = self.x.strides()
        for axis in range(strides.rank):
            if self.x.shape[axis] == 1:
                strides[axis] = 0
        return self.plan_view(self.y.shape, repeated(0, self.y.shape.rank - strides.rank) + strides, 0)


cdef class ExpandV2(Broadcast):
    cdef Numbers wanted

    cdef int connect(self) except -1:
        self.wanted = self.numbers("shape", ("Shape", "expand_shapes_tensor"))
        return StridedView.connect(self)

    cdef int infer(self) except -1 nogil:
        cdef Dims dims
        self.wanted.read(dims)
        cdef Index axis, size
        cdef bint fits = dims.rank >= self.x.shape.rank
        for axis in range(-self.x.shape.rank if fits else 0, 0):
            size = self.x.shape[axis]
            # Paddle 2 reads a 0 as it does a -1.
            if dims[axis] == -1 or (size != 1 and (dims[axis] == 0 or (known(size) and not known(dims[axis])))):
                dims[axis] = size if known(size) or dims[axis] == -1 else kUnknown
            fits = fits and (size == 1 or not differ(size, dims[axis]))
        for axis in range(dims.rank):
            fits = fits and (dims[axis] >= 0 or not known(dims[axis]))
        if not fits:
            fail("a tensor of shape {} cannot expand to {}", self.x.shape, dims)
        return self.declare(self.y, dims, self.x.dtype)


cdef inline Index _clamped(Index position, Index size, bint backwards) noexcept nogil:
    position += size if position < 0 else 0
    return min(max(position, -backwards), size - backwards)


cdef int resolve_range(Index start, Index end, Index step, Index size, bint as_python, Range* result) except -1 nogil:
    """Paddle's range along an axis. Going backwards, an end of -1 is before the start, unless it is `as_python`."""
    if step == 0:
        fail("a slice has a step of 0")
    if not (known(start) and known(end) and known(step) and known(size)):
        result.length = size if start == 0 and step == 1 and (end >= OPEN_END or end == size != kUnknown) else kUnknown
        return 0
    cdef bint backwards = step < 0
    result.start, result.step = _clamped(start, size, backwards), step
    end = -1 if backwards and end == -1 and not as_python else _clamped(end, size, backwards)
    cdef Index distance = result.start - end if backwards else end - result.start
    result.length = (distance - 1) // (-step if backwards else step) + 1 if distance > 0 else 0
    return 0


cdef class Slice(StridedView):
    cdef Numbers axes, starts, ends, steps
    cdef Dims dropped
    cdef bint has_steps, as_python
    cdef Range kept[9]

    data_slots = ("Input",)
    lod_from = "Input"

    def prepare(self):
        self.dropped = dims_from(self.ints("decrease_axis", default=[]))
        self.has_steps, self.as_python = self.type == "strided_slice", self.attr("python_bounds", False)

    cdef int connect(self) except -1:
        self.axes = self.numbers("axes")
        self.starts = self.numbers("starts", ("StartsTensor", "StartsTensorList"))
        self.ends = self.numbers("ends", ("EndsTensor", "EndsTensorList"))
        if self.has_steps:
            self.steps = self.numbers("strides", ("StridesTensor", "StridesTensorList"))
        return StridedView.connect(self)

    cdef int find_ranges(self, Dims shape, Dims axes, Dims starts, Dims ends, Dims steps) except -1 nogil:
        cdef Index axis, size, end
        if not axes.rank == starts.rank == ends.rank == steps.rank:
            fail("axes {}, starts {}, ends {} and steps {} differ in length", axes, starts, ends, steps)
        if shape.rank == 0 and (axes.rank or self.dropped.rank):
            fail("a 0-d tensor cannot be sliced")
        for axis in range(shape.rank):
            self.kept[axis] = Range(0, 1, shape[axis])
        for position in range(axes.rank):
            axis = axis_of(axes[position], shape.rank)
            size, end = shape[axis], ends[position]
            if starts[position] == -1 and end == 0 and self.dropped.count(axes[position]):
                # An index of -1 is saved as the range from -1 to 0.
                end = size
            elif known(end) and known(size) and end < -max(size, 1) and not self.as_python:
                # Paddle 2 raises any other end before the start to 0, so a backward slice misses the first item.
                end = 0
            resolve_range(starts[position], end, steps[position], size, self.as_python, &self.kept[axis])
        return 0

    cdef int infer(self) except -1 nogil:
        cdef Dims axes, starts, ends, steps, shape
        cdef Dims dropped = self.dropped
        self.axes.read(axes)
        self.starts.read(starts)
        self.ends.read(ends)
        self.steps.read(steps)
        self.find_ranges(self.x.shape, axes, starts, ends, steps if self.has_steps else repeated(1, axes.rank))
        for position in range(dropped.rank):
            dropped[position] = axis_of(dropped[position], self.x.shape.rank)
        for axis in range(self.x.shape.rank):
            if not dropped.count(axis):
                shape.push(self.kept[axis].length)
            elif differ(self.kept[axis].length, 1):
                fail("an index is out of range for a tensor of shape {}", self.x.shape)
        return self.declare(self.y, shape, self.x.dtype)

    cdef int plan(self) except -1 nogil:
        cdef Dims dims, strides = self.x.strides()
        cdef Index offset = 0
        for axis in range(strides.rank):
            dims.push(self.kept[axis].length)
            offset += self.kept[axis].start * strides[axis]
            strides[axis] = self.kept[axis].step * strides[axis] if dims[axis] > 1 else 0
        return self.plan_view(dims, strides, offset)

    def compute_general(self):
        """A slice of a tensor array."""
        tensors = self.input_vars("Input")[0].get_lod_tensor_array()
        axes = self.ints("axes")
        starts = self.ints("starts", "StartsTensor", "StartsTensorList")
        ends = self.ints("ends", "EndsTensor", "EndsTensorList")
        steps = self.ints("strides", "StridesTensor", "StridesTensorList") if self.has_steps else [1] * len(axes)
        self.find_ranges(dims_of(len(tensors)), dims_from(axes), dims_from(starts), dims_from(ends), dims_from(steps))
        kept = [tensors[self.kept[0].start + at * self.kept[0].step] for at in range(self.kept[0].length)]
        if isinstance(held_by(self.output_vars("Out")[0]), list) or not self.dropped.rank and len(kept) != 1:
            hold(self.output_vars("Out")[0], [LoDTensor(array_of(tensor), lod_of(tensor)) for tensor in kept])
        else:
            self.set_output("Out", np.asarray(kept[0]), lod_of(kept[0]))


cdef class Roll(PlannedOperator):
    """Each axis that moves is cut in two, and the blocks are copied to their places."""

    cdef readonly vector[Block] parameters
    cdef Tensor* x
    cdef Tensor* y
    cdef Numbers shifts, axes

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    cdef int connect(self) except -1:
        self.x, self.y = self.argument("X"), self.result("Out")
        self.shifts, self.axes = self.numbers("shifts", ("ShiftsTensor",)), self.numbers("axis", (), [])
        return 0

    cdef int infer(self) except -1 nogil:
        return self.declare(self.y, self.x.shape, self.x.dtype)

    cdef int plan(self) except -1 nogil:
        cdef Dims shifts, axes, shape = self.x.shape
        self.shifts.read(shifts)
        self.axes.read(axes)
        if shifts.rank != max(axes.rank, 1):
            fail("there are {} shifts for {} axes", shifts.rank, axes.rank)
        if axes.rank == 0 or shape.rank == 0:
            shape, axes = dims_of(self.x.size), dims_of(0)
        cdef Dims moved = repeated(0, shape.rank), strides = dense_strides(shape)
        cdef Index axis
        for position in range(axes.rank):
            axis = axis_of(axes[position], shape.rank)
            moved[axis] = (moved[axis] + shifts[position]) % shape[axis]
        cdef Block whole
        whole.loop.rank, whole.source, whole.target = shape.rank, 0, 0
        for axis in range(shape.rank):
            whole.loop.dims[axis], whole.loop.strides[2][axis] = shape[axis], 0
            whole.loop.strides[0][axis] = whole.loop.strides[1][axis] = strides[axis]
        self.parameters.assign(1, whole)
        for axis in range(shape.rank):
            if moved[axis]:
                self.cut_blocks(axis, shape[axis] - moved[axis], moved[axis], strides[axis])
        return 0

    cdef int cut_blocks(self, Index axis, Index head, Index tail, Index stride) except -1 nogil:
        """The `tail` positions at the end of the axis go before the `head` ones."""
        cdef Block second
        for index in range(self.parameters.size()):
            second = self.parameters[index]
            self.parameters[index].loop.dims[axis] = head
            self.parameters[index].target += tail * stride
            second.loop.dims[axis] = tail
            second.source += head * stride
            self.parameters.push_back(second)
        return 0

    cdef int execute(self) except -1 nogil:
        cdef Index size = self.x.item_size
        cdef Block* block
        cdef size_t index
        for index in range(self.parameters.size()):
            block = &self.parameters[index]
            self.kernels.copy(
                block.loop, size, self.x.data + block.source * size, self.y.data + block.target * size,
                self.context.threads[0],
            )
        return 0


cdef class LookupTableV2(PlannedOperator):
    cdef readonly GatherParameters parameters
    cdef Index padding
    cdef Tensor* table
    cdef Tensor* ids
    cdef Tensor* out
    cdef bint drops_last_axis

    data_slots = ("Ids", "W")
    host_slots = ("Ids",)
    lod_from = "Ids"

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def prepare(self):
        self.padding, self.drops_last_axis = self.attr("padding_idx", -1), self.type == "lookup_table"

    cdef int connect(self) except -1:
        self.table, self.ids, self.out = self.argument("W"), self.argument("Ids"), self.result("Out")
        return 0

    cdef int infer(self) except -1 nogil:
        cdef Dims shape = self.ids.shape
        if self.table.shape.rank != 2 or self.ids.dtype not in (kInt32, kInt64):
            fail("expected a table of rank 2, and int32 or int64 ids")
        if self.drops_last_axis:
            if shape.rank == 0 or differ(shape[-1], 1):
                fail("the ids have shape {}; expected a last dim of 1", shape)
            shape = shape.part(0, -1)
        return self.declare(self.out, shape + self.table.shape.part(1), self.table.dtype)

    cdef Index row_at(self, Index position) except? -1 nogil:
        """-1 for the padding."""
        cdef char* ids = self.ids.data
        cdef Index row = (<int64_t*>ids)[position] if self.ids.item_size == 8 else (<int32_t*>ids)[position]
        if row == self.padding and row != -1:
            return -1
        if not 0 <= row < self.table.shape[0]:
            fail("id {} is outside the table's {} rows", row, self.table.shape[0])
        return row

    cdef int check_items(self) except -1 nogil:
        cdef GatherParameters* blocks = &self.parameters
        cdef Index position
        blocks.count, blocks.block, blocks.slabs = self.ids.size, self.table.shape[1], 1
        blocks.places.resize(blocks.count)
        for position in range(blocks.count):
            blocks.places[position] = self.row_at(position) * blocks.block
        return 0

    cdef int execute(self) except -1 nogil:
        cdef Index position, row, row_bytes = self.table.shape[1] * self.table.item_size
        for position in range(self.ids.size):
            row = self.row_at(position)
            if row < 0:
                memset(self.out.data + position * row_bytes, 0, row_bytes)
            else:
                memcpy(self.out.data + position * row_bytes, self.table.data + row * row_bytes, row_bytes)
        return 0


register("transpose2", "transpose")(Transpose2)
register("shuffle_pixels")(ShufflePixels)
register("expand_v2")(ExpandV2)
register("slice", "strided_slice")(Slice)
register("roll")(Roll)
register("lookup_table_v2", "lookup_table")(LookupTableV2)
