"""Concatenation, stacking and splitting, of any data type.

Along the last axis, the parts live inside the whole where their other users allow it, and nothing is copied.
"""

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework.access import held_by

from paddle_lite_py._native.kernels cimport Loop, kFloats
from paddle_lite_py._native.parameters cimport PartitionParameters
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.values cimport (
    Tensor, differ, dims_of, either, fail, give_up, kUnknown, kUnknownDType, kUnknownRank, known, over, plus,
)

# Narrower parts would share cache lines, and be slow to write.
cdef Index LEAST_EMBEDDED_BYTES = 32


cdef struct Part:
    Tensor* tensor
    Index offset, columns


cdef class Partition(PlannedOperator):
    """A whole and its parts, each seen as a matrix with a row for each position before the axis."""

    cdef readonly PartitionParameters parameters
    cdef Tensor* whole
    cdef vector[TensorPointer] tensors
    cdef vector[Part] parts
    cdef Index columns
    cdef bint on_last_axis

    moves_items = True

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    cdef int plan_parts(self, Index axis, bint on_last_axis) except -1 nogil:
        cdef Index offset = 0, columns
        self.parameters.rows, self.columns = self.whole.shape.product(0, axis), self.whole.shape.product(axis)
        self.on_last_axis = on_last_axis
        self.parts.clear()
        if on_last_axis:
            self.whole.accept_pitch()
        for tensor in self.tensors:
            if not tensor.size:
                continue
            columns = tensor.size // self.parameters.rows
            self.parts.push_back(Part(tensor, offset, columns))
            if on_last_axis and tensor.shape.rank:
                tensor.accept_pitch()
                if columns * tensor.item_size >= LEAST_EMBEDDED_BYTES:
                    tensor.embed_in(self.whole, offset)
            offset += columns
        return 0

    cdef int execute(self) except -1 nogil:
        cdef Loop loop
        cdef Part* part
        cdef char* inside
        cdef size_t index
        cdef Index size = self.whole.item_size
        cdef bint gathers = self.parameters.gathers
        loop.rank, loop.dims[0] = 2, self.parameters.rows
        loop.strides[0][1] = loop.strides[1][1] = 1
        loop.strides[2][0] = loop.strides[2][1] = 0
        loop.strides[not gathers][0] = self.whole.pitch if self.on_last_axis else self.columns
        for index in range(self.parts.size()):
            part = &self.parts[index]
            inside = self.whole.data + part.offset * size
            if part.tensor.data == inside:
                continue
            loop.dims[1] = part.columns
            loop.strides[gathers][0] = part.tensor.pitch if self.on_last_axis else part.columns
            if gathers:
                self.kernels.copy(loop, size, part.tensor.data, inside, self.context.threads[0])
            else:
                self.kernels.copy(loop, size, inside, part.tensor.data, self.context.threads[0])
        return 0


cdef int join_lods(vector[TensorPointer]& parts, Lod* result) except -1 nogil:
    """The LoD of tensors laid end to end, if all have one of the same depth. Otherwise `result` stays as it is."""
    cdef Index depth = parts[0].lod.depth(), level, start
    cdef size_t position
    cdef bint has_offsets = True
    cdef vector[vector[Index]] joined
    for part in parts:
        if not depth or part.lod.depth() != depth:
            return 0
        has_offsets = has_offsets and part.lod.has_offsets()
    joined.resize(depth)
    for level in range(depth if has_offsets else 0):
        joined[level].push_back(0)
        for part in parts:
            start = joined[level].back()
            for position in range(1, part.lod.level(level).size()):
                joined[level].push_back(start + part.lod.level(level)[position])
    result.set(joined)
    return 0


cdef int measure_concat(vector[TensorPointer]& parts, Numbers& axis, Joined* joined) except -1 nogil:
    """Paddle skips empty inputs, whatever their shape. A 0-d tensor counts as one of shape [1]."""
    cdef bint all_empty = True, has_shape = False
    cdef Index length = 0
    cdef Dims shape
    for part in parts:
        all_empty = all_empty and part.size == 0
    joined.dtype, joined.mixes_dtypes = kUnknownDType, False
    for part in parts:
        if part.size == 0 and not all_empty:
            continue
        if part.dtype != kUnknownDType:
            joined.mixes_dtypes |= joined.dtype not in (kUnknownDType, part.dtype)
            joined.dtype = part.dtype
        if part.shape.rank == kUnknownRank:
            length = kUnknown
            continue
        shape = part.shape if part.shape.rank else dims_of(1)
        if not has_shape:
            joined.shape, joined.axis, has_shape = shape, axis.read_axis(shape.rank), True
        _merge_other_axes(joined, shape)
        length = plus(length, shape[joined.axis])
    if not has_shape:
        give_up()
    joined.shape[joined.axis] = length
    if joined.mixes_dtypes:
        joined.dtype = parts[0].dtype
    return 0


cdef int _merge_other_axes(Joined* joined, Dims shape) except -1 nogil:
    for axis in range(joined.shape.rank):
        if shape.rank != joined.shape.rank or (axis != joined.axis and differ(shape[axis], joined.shape[axis])):
            if not shape.all_known() or not joined.shape.all_known():
                # Either may turn out to be empty.
                give_up()
            fail("shapes {} and {} differ outside axis {}", joined.shape, shape, joined.axis)
        if axis != joined.axis:
            joined.shape[axis] = either(joined.shape[axis], shape[axis])
    return 0


cdef concatenated(list arrays, Index axis):
    """The same in NumPy."""
    arrays = [np.atleast_1d(array) for array in arrays]
    return np.concatenate([array for array in arrays if array.size] or arrays, axis).astype(arrays[0].dtype, copy=False)


cdef list _tensors_of(PlannedOperator operator):
    """The inputs as arrays, whether they are variables or one tensor array."""
    held = None if operator._uses_cells else held_by(operator.input_vars("X")[0])
    return [np.asarray(tensor) for tensor in held] if isinstance(held, list) else operator.input_list("X")


cdef class Concat(Partition):
    cdef Numbers axis
    cdef Joined joined

    _infers_from_any = True

    cdef int connect(self) except -1:
        self.tensors, self.whole, self.parameters.gathers = self.arguments("X"), self.result("Out"), True
        self.axis = self.numbers("axis", ("AxisTensor",), 0)
        return 0

    cdef int infer(self) except -1 nogil:
        measure_concat(self.tensors, self.axis, &self.joined)
        self.declare(self.whole, self.joined.shape, self.joined.dtype)
        return join_lods(self.tensors, &self.whole.lod) if self.joined.axis == 0 else 0

    cdef int plan(self) except -1 nogil:
        if self.joined.mixes_dtypes:
            return self.use_numpy()
        self.plan_parts(self.joined.axis, self.joined.axis == self.whole.shape.rank - 1)
        return self.agree_on_storage() if self.on_last_axis else 0

    cdef int agree_on_storage(self) except -1 nogil:
        """Parts that are narrow in the same way can be written into a narrow whole."""
        cdef Tensor* first = self.tensors[0]
        for tensor in self.tensors:
            if tensor.offered == kFloats or tensor.offered != first.offered or tensor.step != first.step:
                return 0
        for tensor in self.tensors:
            tensor.accept_offer()
        self.whole.offer(first.offered, first.step)
        self.node.only_embeds = True
        return 0

    def compute_general(self):
        self.set_output("Out", concatenated(_tensors_of(self), self.scalar("axis", "AxisTensor", 0)))


cdef class Stack(Partition):
    cdef Numbers given_axis
    cdef Index axis

    cdef int connect(self) except -1:
        self.tensors, self.whole, self.parameters.gathers = self.arguments("X"), self.result("Y"), True
        self.given_axis = self.numbers("axis", (), 0)
        return 0

    cdef int infer(self) except -1 nogil:
        cdef Dims shape = self.tensors[0].shape
        cdef Index axis
        for tensor in self.tensors:
            # Programs from the change to 0-d tensors mix those with shape [1].
            if tensor.shape.rank != shape.rank and not differ(tensor.size, 1) and not differ(shape.product(), 1):
                continue
            if tensor.shape.differs_from(shape):
                fail("shapes {} and {} cannot be stacked", shape, tensor.shape)
            for axis in range(shape.rank):
                shape[axis] = either(shape[axis], tensor.shape[axis])
        self.axis = self.given_axis.read_axis(shape.rank + 1)
        shape.insert(self.axis, self.tensors.size())
        return self.declare(self.whole, shape, self.tensors[0].dtype)

    cdef int plan(self) except -1 nogil:
        for tensor in self.tensors:
            if tensor.dtype != self.whole.dtype:
                return self.use_numpy()
        return self.plan_parts(self.axis, False)

    def compute_general(self):
        arrays = _tensors_of(self)
        arrays = [array.reshape(arrays[0].shape) if array.size == 1 else array for array in arrays]
        self.set_output("Y", np.stack(arrays, self.attr("axis", 0)).astype(arrays[0].dtype, copy=False))


cdef class Split(Partition):
    cdef Numbers given_axis, sections
    cdef bint evenly
    cdef Index axis
    cdef vector[Index] sizes

    cdef int connect(self) except -1:
        self.result("Out")
        self.whole, self.tensors = self.argument("X"), self.results("Out")
        self.given_axis = self.numbers("axis", ("AxisTensor",), 0)
        self.sections = self.numbers("sections", ("SectionsTensorList",), [])
        self.evenly = self.attr("num", 0) or not self.sections.is_given()
        return 0

    cdef int find_sizes(self, Index total) except -1 nogil:
        cdef Index size, count = self.tensors.size(), rest = total, open_ones = 0
        cdef bint fits = True
        if self.evenly:
            self.sizes.assign(count, over(total, count))
        else:
            self.sections.read_list(self.sizes)
        for size in self.sizes:
            open_ones += size == -1
            fits = fits and (size >= -1 or not known(size))
            rest = rest if size == -1 else plus(rest, -size) if known(size) else kUnknown
        fits = fits and (not known(rest) or (rest >= 0 if open_ones else rest == 0))
        if not fits or open_ones > 1 or <Index>self.sizes.size() != count:
            if self.evenly:
                fail("a dim of {} cannot be split into {}", total, count)
            fail("a dim of {} cannot be split into {}", total, self.sizes)
        for position in range(count):
            if self.sizes[position] == -1:
                self.sizes[position] = rest
        return 0

    cdef int infer(self) except -1 nogil:
        cdef Dims shape = self.whole.shape
        if shape.rank == 0:
            fail("a 0-d tensor cannot be split")
        self.axis = self.given_axis.read_axis(shape.rank)
        self.find_sizes(shape[self.axis])
        for position in range(self.sizes.size()):
            shape[self.axis] = self.sizes[position]
            self.declare(self.tensors[position], shape, self.whole.dtype)
        return 0

    cdef int plan(self) except -1 nogil:
        return self.plan_parts(self.axis, self.axis == self.whole.shape.rank - 1)


register("concat")(Concat)
register("stack")(Stack)
register("split")(Split)
