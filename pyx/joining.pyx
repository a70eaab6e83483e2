"""Concatenation, stacking and splitting, of any data type.

Along the last axis, the parts live inside the whole where their other users allow it, and nothing is copied.
"""

from libcpp.vector cimport vector

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error

from paddle_lite_py._native.kernels cimport Index, Loop
from paddle_lite_py._native.operator cimport normalize_axis
from paddle_lite_py._native.planned cimport Memory, PlannedOperator, Value, product


cdef struct Part:
    Memory* memory
    Index offset, columns


cdef class Partition(PlannedOperator):
    """A whole and its parts, each seen as a matrix with a row for each position before the axis."""

    cdef Value whole
    cdef vector[Part] parts
    cdef Index rows, columns
    cdef bint on_last_axis, gathers

    float_only = False

    def geometry(self):
        return self.rows, self.gathers

    cdef int plan_parts(self, list parts, Index axis, bint on_last_axis) except -1:
        cdef Value value
        cdef Part part
        self.rows, self.columns = product(self.whole.shape, 0, axis), product(self.whole.shape, axis)
        self.on_last_axis = on_last_axis
        self.parts.clear()
        part.offset = 0
        if on_last_axis:
            self.accept_pitch(self.whole)
        for value in parts:
            if not value.size:
                continue
            part.memory, part.columns = &value.memory, value.size // self.rows
            self.parts.push_back(part)
            if on_last_axis:
                self.accept_pitch(value)
                # Parts that share cache lines would be slow to write.
                if part.columns * value.item_size >= 32:
                    self.embed(value, self.whole, part.offset)
            part.offset += part.columns
        return 0

    cdef int execute(self) except -1 nogil:
        cdef Loop loop
        cdef Part* part
        cdef char* inside
        cdef size_t index
        cdef Index size = self.whole.item_size
        loop.rank, loop.dims[0] = 2, self.rows
        loop.strides[0][1] = loop.strides[1][1] = 1
        loop.strides[2][0] = loop.strides[2][1] = 0
        loop.strides[not self.gathers][0] = self.whole.memory.pitch if self.on_last_axis else self.columns
        for index in range(self.parts.size()):
            part = &self.parts[index]
            inside = self.whole.memory.data + part.offset * size
            if part.memory.data == inside:
                continue
            loop.dims[1] = part.columns
            loop.strides[self.gathers][0] = part.memory.pitch if self.on_last_axis else part.columns
            if self.gathers:
                self.kernels.copy(loop, size, part.memory.data, inside, self.context.threads[0])
            else:
                self.kernels.copy(loop, size, inside, part.memory.data, self.context.threads[0])
        return 0


cdef list _joined_lod(list lods):
    """The LoD of tensors laid end to end, if all have one of the same depth."""
    if not lods[0] or any([len(lod) != len(lods[0]) for lod in lods]):
        return []
    joined = [[0] for _ in lods[0]]
    for lod in lods:
        for total, level in zip(joined, lod):
            total += [total[-1] + offset for offset in level[1:]]
    return joined


cdef list _tensors_of(PlannedOperator operator):
    """The inputs as arrays, whether they are variables or one tensor array."""
    held = operator.input_vars("X")[0]._value
    return [np.asarray(tensor) for tensor in held] if isinstance(held, list) else operator.input_list("X")


cdef class Concat(Partition):
    def prepare(self):
        self.gathers = True

    cdef int plan(self) except -1:
        cdef Value value, first
        values = self.arguments("X")
        # Paddle skips empty inputs, whatever their shape.
        counted = [value for value in values if value.size] or values
        first = counted[0]
        if not first.shape or any([value.dtype != first.dtype for value in counted]):
            self.decline()
        cdef Index axis = normalize_axis(self.scalar("axis", "AxisTensor", 0), len(first.shape)), length = 0
        before, after = first.shape[:axis], first.shape[axis + 1 :]
        for value in counted:
            if len(value.shape) != len(first.shape) or value.shape[:axis] != before or value.shape[axis + 1 :] != after:
                raise Error(f"shapes {list(first.shape)} and {list(value.shape)} differ outside axis {axis}")
            length += value.shape[axis]
        self.whole = self.result("Out", (*before, length, *after), first.dtype)
        if axis == 0:
            self.whole.lod = _joined_lod([value.lod for value in values]) or self.whole.lod
        return self.plan_parts(counted, axis, not after)

    def compute_general(self):
        arrays = [np.atleast_1d(array) for array in _tensors_of(self)]
        joined = np.concatenate(
            [array for array in arrays if array.size] or arrays, self.scalar("axis", "AxisTensor", 0)
        )
        self.set_output("Out", joined.astype(arrays[0].dtype, copy=False))


cdef class Stack(Partition):
    def prepare(self):
        self.gathers = True

    cdef int plan(self) except -1:
        cdef Value value, first = self.argument("X")
        values = self.arguments("X")
        for value in values:
            if value.shape != first.shape or value.dtype != first.dtype:
                self.decline()
        cdef Index axis = normalize_axis(self.attr("axis", 0), len(first.shape) + 1)
        self.whole = self.result("Y", (*first.shape[:axis], len(values), *first.shape[axis:]), first.dtype)
        return self.plan_parts(values, axis, False)

    def compute_general(self):
        arrays = _tensors_of(self)
        # Programs from the change to 0-d tensors mix those with shape [1].
        arrays = [array.reshape(arrays[0].shape) if array.size == 1 else array for array in arrays]
        self.set_output("Y", np.stack(arrays, self.attr("axis", 0)).astype(arrays[0].dtype, copy=False))


cdef class Split(Partition):
    cdef int plan(self) except -1:
        self.whole = self.argument("X")
        shape = self.whole.shape
        cdef Index axis = normalize_axis(self.scalar("axis", "AxisTensor", 0), len(shape))
        cdef Index count = len(self.outputs["Out"])
        given = self.ints("sections", "SectionsTensorList", default=[])
        sizes = list(given) if given and not self.attr("num", 0) else [shape[axis] // count] * count
        if sizes.count(-1) == 1:
            sizes[sizes.index(-1)] = shape[axis] - sum(sizes) - 1
        if len(sizes) != count or min(sizes) < 0 or sum(sizes) != shape[axis]:
            raise Error(f"a dim of {shape[axis]} cannot be split into {given or count}")
        parts = [
            self.result("Out", (*shape[:axis], size, *shape[axis + 1 :]), self.whole.dtype, index)
            for index, size in enumerate(sizes)
        ]
        return self.plan_parts(parts, axis, axis == len(shape) - 1)


register("concat")(Concat)
register("stack")(Stack)
register("split")(Split)
