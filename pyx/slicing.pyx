"""Operators that rearrange one input, of any data type: transposes, slices, broadcasts and rolls."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

import itertools

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error, LoDTensor

from paddle_lite_py._native.kernels cimport Index, Loop
from paddle_lite_py._native.operator cimport normalize_axis
from paddle_lite_py._native.planned cimport PlannedOperator, Value, product, strides_of


cdef class StridedView(PlannedOperator):
    cdef Loop loop
    cdef Index offset
    cdef Value x, y

    float_only = False

    def geometry(self):
        """The dims, strides and offset of the view."""
        axes = range(self.loop.rank)
        return [self.loop.dims[axis] for axis in axes], [self.loop.strides[1][axis] for axis in axes], self.offset

    cdef list input_strides(self):
        cdef Index strides[9]
        self.x = self.argument(self.data_slots[0])
        strides_of(self.x, strides)
        return [strides[axis] for axis in range(len(self.x.shape))]

    cdef int plan_view(self, list dims, list strides, Index offset, tuple shape) except -1:
        """The result is the items at `offset` with these dims and strides, given `shape`. A contiguous one is free."""
        cdef Index axis, stride = 1
        cdef bint contiguous = True
        if len(dims) > 9:
            raise Error(f"a tensor of rank {len(dims)} is over the limit of 9")
        self.loop.rank, self.offset = len(dims), offset
        for axis in reversed(range(self.loop.rank)):
            self.loop.dims[axis] = dims[axis]
            self.loop.strides[0][axis], self.loop.strides[1][axis], self.loop.strides[2][axis] = (
                stride,
                strides[axis],
                0,
            )
            contiguous = contiguous and (self.loop.dims[axis] == 1 or self.loop.strides[1][axis] == stride)
            stride *= self.loop.dims[axis]
        if contiguous and stride:
            self.alias("Out", self.x, shape, offset)
        else:
            self.y = self.result("Out", shape, self.x.dtype)
        return 0

    cdef int execute(self) except -1 nogil:
        cdef Index size = self.x.item_size
        self.kernels.copy(
            self.loop, size, self.x.memory.data + self.offset * size, self.y.memory.data, self.context.threads[0]
        )
        return 0


cdef class Transpose2(StridedView):
    cdef int plan(self) except -1:
        strides = self.input_strides()
        given = self.ints("axis")
        axes = [axis + len(strides) if axis < 0 else axis for axis in given]
        if sorted(axes) != list(range(len(strides))):
            raise Error(f"axis {given} is not a permutation of the {len(strides)} axes of the input")
        dims = [self.x.shape[axis] for axis in axes]
        return self.plan_view(dims, [strides[axis] for axis in axes], 0, tuple(dims))


cdef class ExpandV2(StridedView):
    cdef int plan(self) except -1:
        strides = self.input_strides()
        dims = self.ints("shape", "Shape", "expand_shapes_tensor")
        cdef Index axis, added = len(dims) - len(strides)
        fits = added >= 0 and min(dims[:added], default=0) >= 0
        for axis in range(len(strides) if fits else 0):
            dim = self.x.shape[axis]
            # Paddle 2 reads a 0 as it does a -1.
            if dims[added + axis] == -1 or (dims[added + axis] == 0 and dim != 1):
                dims[added + axis] = dim
            fits = fits and dims[added + axis] >= 0 and dim in (1, dims[added + axis])
            strides[axis] *= dim != 1
        if not fits:
            raise Error(f"a tensor of shape {list(self.x.shape)} cannot expand to {dims}")
        return self.plan_view(dims, [0] * added + strides, 0, tuple(dims))


def resolve_slice(start, end, step, size):
    """Paddle's range along an axis of `size`, as a Python slice. Going backwards, an end of -1 is before the start."""
    if step == 0:
        raise Error("a slice has a step of 0")
    return slice(start, None if end == -1 and step < 0 else end, step)


cdef class Slice(StridedView):
    data_slots = ("Input",)
    lod_from = "Input"

    cdef list ranges(self, tuple shape):
        """The positions kept along each axis."""
        axes = self.ints("axes")
        starts = self.ints("starts", "StartsTensor", "StartsTensorList")
        ends = self.ints("ends", "EndsTensor", "EndsTensorList")
        steps = (
            self.ints("strides", "StridesTensor", "StridesTensorList")
            if self.type == "strided_slice"
            else [1] * len(axes)
        )
        if not len(axes) == len(starts) == len(ends) == len(steps):
            raise Error(f"axes {axes}, starts {starts}, ends {ends} and steps {steps} differ in length")
        dropped = self.attr("decrease_axis", [])
        kept = [range(dim) for dim in shape]
        for axis, start, end, step in zip(axes, starts, ends, steps):
            # An index of -1 is saved as the range from -1 to 0.
            end = shape[axis] if start == -1 and end == 0 and axis in dropped else end
            axis = normalize_axis(axis, len(shape))
            size = shape[axis]
            # Paddle 2 raises any other end before the start to 0, so a backward slice stops short of the first element.
            bounds = resolve_slice(start, 0 if end < -max(size, 1) else end, step, size)
            kept[axis] = range(size)[slice(start, end, step) if self.attr("python_bounds", False) else bounds]
        return kept

    cdef int plan(self) except -1:
        strides = self.input_strides()
        kept = self.ranges(self.x.shape)
        dims = [len(positions) for positions in kept]
        dropped = {normalize_axis(axis, len(dims)) for axis in self.ints("decrease_axis", default=[])}
        if any([dims[axis] != 1 for axis in dropped]):
            raise Error(f"an index is out of range for a tensor of shape {list(self.x.shape)}")
        offset = sum([positions.start * stride for positions, stride in zip(kept, strides)])
        steps = [positions.step * stride if len(positions) > 1 else 0 for positions, stride in zip(kept, strides)]
        return self.plan_view(dims, steps, offset, tuple([dim for axis, dim in enumerate(dims) if axis not in dropped]))

    def compute_general(self):
        """A slice of a tensor array."""
        tensors = self.input_vars("Input")[0].get_lod_tensor_array()
        kept = [tensors[index] for index in self.ranges((len(tensors),))[0]]
        out = self.output_vars("Out")[0]
        if isinstance(out._value, list) or not self.attr("decrease_axis", []) and len(kept) != 1:
            out._value = [LoDTensor(tensor._array, tensor._lod) for tensor in kept]
        else:
            self.set_output("Out", np.asarray(kept[0]), kept[0]._lod)


cdef struct Block:
    Loop loop
    Index source, target


cdef class Roll(PlannedOperator):
    """Each axis that moves is cut in two, and the blocks are copied to their places."""

    cdef vector[Block] blocks
    cdef Value x, y

    float_only = False

    def geometry(self):
        """The strides of input and result, and the dims, source offset and target offset of each block."""
        shifts, shape = self.ints("shifts", "ShiftsTensor"), self.x.shape
        axes = [normalize_axis(axis, len(shape)) for axis in self.ints("axis", default=[])]
        if len(shifts) != max(len(axes), 1):
            raise Error(f"there are {len(shifts)} shifts for {len(axes)} axes")
        if not axes or not shape:
            shape, axes, shifts = (self.x.size,), [0], shifts[:1]
        strides, pieces = [product(shape, axis + 1) for axis in range(len(shape))], []
        for axis, (dim, stride) in enumerate(zip(shape, strides)):
            shift = sum([count for moved, count in zip(axes, shifts) if moved == axis]) % max(dim, 1)
            halves = [(dim - shift, 0, shift * stride), (shift, (dim - shift) * stride, 0)]
            pieces.append([half for half in halves if half[0]])
        blocks = [list(zip(*block)) for block in itertools.product(*pieces)]
        return strides, [(dims, sum(sources), sum(targets)) for dims, sources, targets in blocks]

    cdef int plan(self) except -1:
        cdef Block block
        self.x = self.argument("X")
        strides, blocks = self.geometry()
        self.y = self.result("Out", self.x.shape, self.x.dtype)
        self.blocks.clear()
        block.loop.rank = len(strides)
        for dims, block.source, block.target in blocks:
            for axis in range(block.loop.rank):
                block.loop.dims[axis], block.loop.strides[2][axis] = dims[axis], 0
                block.loop.strides[0][axis] = block.loop.strides[1][axis] = strides[axis]
            self.blocks.push_back(block)
        return 0

    cdef int execute(self) except -1 nogil:
        cdef Index size = self.x.item_size
        cdef Block* block
        cdef size_t index
        for index in range(self.blocks.size()):
            block = &self.blocks[index]
            self.kernels.copy(
                block.loop, size, self.x.memory.data + block.source * size, self.y.memory.data + block.target * size,
                self.context.threads[0],
            )
        return 0


cdef class LookupTableV2(PlannedOperator):
    cdef Value table, ids, out
    cdef Index rows, row_bytes, padding

    data_slots = ("Ids", "W")
    lod_from = "Ids"
    float_only = False

    cdef int plan(self) except -1:
        self.table, self.ids = self.argument("W"), self.argument("Ids")
        shape = self.ids.shape
        if len(self.table.shape) != 2 or self.ids.dtype not in (np.int32, np.int64):
            raise Error("expected a table of rank 2, and int32 or int64 ids")
        if self.type == "lookup_table":
            if shape[-1:] != (1,):
                raise Error(f"the ids have shape {list(shape)}; expected a last dim of 1")
            shape = shape[:-1]
        self.rows, self.row_bytes = self.table.shape[0], self.table.shape[1] * self.table.item_size
        self.padding = self.attr("padding_idx", -1)
        self.out = self.result("Out", (*shape, self.table.shape[1]), self.table.dtype)
        return 0

    cdef int execute(self) except -1 nogil:
        cdef Index position, row
        cdef char* ids = self.ids.memory.data
        cdef char* out = self.out.memory.data
        for position in range(self.ids.size):
            row = (<int64_t*>ids)[position] if self.ids.item_size == 8 else (<int32_t*>ids)[position]
            if row == self.padding and row != -1:
                memset(out + position * self.row_bytes, 0, self.row_bytes)
            elif 0 <= row < self.rows:
                memcpy(out + position * self.row_bytes, self.table.memory.data + row * self.row_bytes, self.row_bytes)
            else:
                with gil:
                    raise Error(f"id {row} is outside the table's {self.rows} rows")
        return 0


register("transpose2", "transpose")(Transpose2)
register("expand_v2")(ExpandV2)
register("slice", "strided_slice")(Slice)
register("roll")(Roll)
register("lookup_table_v2", "lookup_table")(LookupTableV2)
