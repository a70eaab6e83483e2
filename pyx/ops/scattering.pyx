"""A tensor with some items replaced or added to, in its own memory if nothing else can see that.

Of writes to one place, the last stays. Every index is checked before anything is written.
"""

from libc.string cimport memset
from libcpp.vector cimport vector

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework.locking import importing

from paddle_lite_py._native.compiled cimport DynamicOperator
from paddle_lite_py._native.items cimport Row, RowKernel, add_kernel
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.places cimport (
    count_true, move_places, new_places, places_along_axis, places_at_coordinates, places_of_true, places_on_axis,
    spread, write_blocks,
)
from paddle_lite_py._native.values cimport (
    Dims, Numbers, Tensor, TensorPointer, Value, broadcast, dims_of, is_integer, kBool,
)

cdef enum Combination:
    kAssign
    kAdd
    # The sum of the values for a place replaces what it held.
    kAssignSum
    kOnlyInNumpy


# What is written: `values` has a block of items for each place.
cdef struct Writes:
    Index* places
    Index count, block
    Value memory, values


cdef bint _broadcasts_to(Dims own, Dims shape) noexcept nogil:
    cdef Index axis
    if own.rank > shape.rank:
        return False
    for axis in range(-own.rank, 0):
        if own[axis] != 1 and own[axis] != shape[axis]:
            return False
    return True


cdef class Scattering(DynamicOperator):
    cdef Tensor* x
    cdef Tensor* index
    cdef Tensor* updates
    cdef Tensor* out
    cdef Combination combination

    # The tensor, the index, the new values and the result.
    _operand_slots = ("X", "Index", "Updates", "Out")
    lod_from = None

    cdef int connect(self) except -1:
        x, index, updates, out = self._operand_slots
        self.x, self.index, self.updates = self.argument(x), self.argument(index), self.argument(updates)
        self.out = self.result(out)
        return 0

    cdef int infer(self) except -1 nogil:
        return self.declare(self.out, self.x.shape, self.x.dtype)

    cdef bint find_writes(self, Writes* writes) except -1 nogil:
        """False leaves unusual inputs to NumPy, which also says what is wrong with faulty ones."""
        return False

    cdef int spread_updates(self, Dims own, Dims shape, Writes* writes) except -1 nogil:
        return spread(self.updates[0], own, shape, writes.values, self.kernels[0], self.context.threads[0])

    cdef int execute(self) except -1 nogil:
        cdef Writes writes
        cdef bint has_kernel = self.combination == kAssign or (
            self.combination != kOnlyInNumpy and add_kernel(self.x.dtype) is not NULL
        )
        cdef bint is_usual = has_kernel and self.x.shape.rank and self.updates.dtype == self.x.dtype
        self.uses_numpy = not (is_usual and self.find_writes(&writes))
        if self.uses_numpy:
            return self.execute_in_numpy()
        self.take_for_writing(self.out, self.x)
        self.out.lod.clear()
        if not writes.block:
            return 0
        if self.combination == kAssign:
            write_blocks(self.out[0], writes.places, writes.count, writes.block, writes.values.data)
            return 0
        return self.add(&writes)

    cdef int add(self, Writes* writes) except -1 nogil:
        cdef RowKernel add = add_kernel(self.out.dtype)
        cdef Index at, size = self.out.item_size
        cdef Row rows[2]
        cdef char* target
        for at in range(writes.count if self.combination == kAssignSum else 0):
            memset(self.out.data + writes.places[at] * size, 0, writes.block * size)
        for at in range(writes.count):
            target = self.out.data + writes.places[at] * size
            rows[0], rows[1] = Row(target, 1), Row(writes.values.data + at * writes.block * size, 1)
            add(rows, target, writes.block)
        return 0

    def compute_general(self):
        with importing:
            from paddle_lite_py.ops.scatter import IN_NUMPY

        self.set_output(self._operand_slots[-1], IN_NUMPY[self.type](self))


cdef class Scatter(Scattering):
    _operand_slots = ("X", "Ids", "Updates", "Out")

    def prepare(self):
        self.combination = kAssign if self.attr("overwrite", True) else kAssignSum

    cdef bint find_writes(self, Writes* writes) except -1 nogil:
        cdef Dims listed = self.index.shape
        cdef Dims given = self.updates.shape if listed.rank else dims_of(1, self.updates.size)
        writes.count, writes.block = self.index.size, self.x.shape.product(1)
        if not is_integer(self.index.dtype) or listed.rank > 2 or listed.product(1) != 1:
            return False
        if given.rank == 0 or given[0] < writes.count or given.product(1) != writes.block:
            return False
        writes.places, writes.values.data = new_places(&writes.memory, writes.count), self.updates.data
        places_on_axis(writes.places, self.index[0], self.x.shape, 0)
        return True


cdef class ScatterNdAdd(Scattering):
    def prepare(self):
        self.combination = kAdd

    cdef bint find_writes(self, Writes* writes) except -1 nogil:
        cdef Dims listed = self.index.shape
        if not is_integer(self.index.dtype) or listed.rank == 0 or not 0 < listed[-1] <= self.x.shape.rank:
            return False
        cdef Dims shape = listed.part(0, -1) + self.x.shape.part(listed[-1])
        if not _broadcasts_to(self.updates.shape, shape):
            return False
        writes.count, writes.block = listed.product(0, -1), self.x.shape.product(listed[-1])
        writes.places = new_places(&writes.memory, writes.count)
        places_at_coordinates(writes.places, self.index[0], self.x.shape)
        self.spread_updates(self.updates.shape, shape, writes)
        return True


cdef class IndexPut(Scattering):
    cdef vector[TensorPointer] indices

    _operand_slots = ("x", "indices", "value", "out")

    def prepare(self):
        self.combination = kAdd if self.attr("accumulate", False) else kAssign

    cdef int connect(self) except -1:
        self.indices = self.arguments("indices")
        return Scattering.connect(self)

    cdef bint find_writes(self, Writes* writes) except -1 nogil:
        cdef Dims shape, own = self.updates.shape
        cdef bint is_mask = self.indices.size() == 1 and self.index.dtype == kBool
        if not (self.follow_mask(writes, &shape) if is_mask else self.follow_indices(writes, &shape)):
            return False
        # Paddle lets the value have more axes than its target, if the extra ones have length 1.
        while own.rank and own[0] == 1:
            own.erase(0)
        if not _broadcasts_to(own, shape):
            return False
        self.spread_updates(own, shape, writes)
        return True

    cdef bint follow_mask(self, Writes* writes, Dims* shape) except -1 nogil:
        cdef Index depth = self.index.shape.rank
        if self.index.shape != self.x.shape.part(0, depth):
            return False
        writes.count, writes.block = count_true(self.index[0]), self.x.shape.product(depth)
        writes.places = new_places(&writes.memory, writes.count)
        places_of_true(writes.places, writes.count, self.index[0], writes.block)
        shape[0] = dims_of(writes.count) + self.x.shape.part(depth)
        return True

    cdef bint follow_indices(self, Writes* writes, Dims* shape) except -1 nogil:
        cdef Index axis, depth = self.indices.size()
        cdef Tensor* index
        cdef Value positions
        for index in self.indices:
            if not is_integer(index.dtype) or depth > self.x.shape.rank:
                return False
        for index in self.indices:
            broadcast(shape[0], index.shape, shape[0])
        writes.count, writes.block = shape.product(), self.x.shape.product(depth)
        writes.places = new_places(&writes.memory, writes.count)
        memset(writes.places, 0, writes.count * sizeof(Index))
        for axis in range(depth):
            index = self.indices[axis]
            spread(index[0], index.shape, shape[0], positions, self.kernels[0], self.context.threads[0])
            move_places(writes.places, writes.count, positions, 0, 1, self.x.shape, axis)
        shape[0] = shape[0] + self.x.shape.part(depth)
        return True


cdef class PutAlongAxis(Scattering):
    cdef Numbers axis

    _operand_slots = ("Input", "Index", "Value", "Result")

    def prepare(self):
        reduce = self.choice("Reduce", "assign", ("assign", "add", "mean", "mul", "multiply", "amax", "amin"))
        if reduce == "add":
            self.combination = kAdd if self.attr("Include_self", True) else kAssignSum
        else:
            self.combination = kAssign if reduce == "assign" else kOnlyInNumpy

    cdef int connect(self) except -1:
        self.axis = self.numbers("Axis")
        return Scattering.connect(self)

    cdef bint find_writes(self, Writes* writes) except -1 nogil:
        cdef Dims shape = self.index.shape, used = self.updates.shape
        # Values of the index's rank are cut to its shape.
        for axis in range(shape.rank if used.rank == shape.rank else 0):
            used[axis] = min(used[axis], shape[axis])
        if not is_integer(self.index.dtype) or shape.rank != self.x.shape.rank or not _broadcasts_to(used, shape):
            return False
        writes.count, writes.block = self.index.size, 1
        writes.places = new_places(&writes.memory, writes.count)
        places_along_axis(writes.places, self.index[0], self.x.shape, self.axis.read_axis(shape.rank))
        self.spread_updates(self.updates.shape, shape, writes)
        return True


register("scatter")(Scatter)
register("scatter_nd_add")(ScatterNdAdd)
register("index_put")(IndexPut)
register("put_along_axis")(PutAlongAxis)
