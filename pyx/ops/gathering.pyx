"""Reading items by index or by mask. A negative index counts from the end, as in Paddle 3."""

from libc.stdint cimport int64_t
from libcpp.vector cimport vector

import numpy as np

from paddle_lite_py._native.operator import register

from paddle_lite_py._native.cell cimport as_array, load_array
from paddle_lite_py._native.compiled cimport DynamicOperator
from paddle_lite_py._native.items cimport RowKernel, cast_kernel, map_items
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.parameters cimport GatherParameters
from paddle_lite_py._native.places cimport (
    count_true, new_places, places_along_axis, places_at_coordinates, places_of_true, places_on_axis, read_blocks,
    spread,
)
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.typed cimport TensorType
from paddle_lite_py._native.values cimport (
    Dims, Numbers, Tensor, Value, broadcast, differ, dims_of, fail, give_up, is_integer, kBool, kInt64, kUnknown, known,
)


cdef class Gathering(PlannedOperator):
    """The result is blocks of `x`. A subclass finds where they start."""

    cdef Tensor* x
    cdef Tensor* index
    cdef Tensor* out
    cdef readonly GatherParameters parameters

    data_slots = ("X", "Index")
    host_slots = ("Index",)
    _output_slot = "Out"
    lod_from = None

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    cdef int connect(self) except -1:
        self.x, self.index = self.argument(self.data_slots[0]), self.argument("Index")
        self.out = self.optional_result(self._output_slot)
        return 0

    cdef int measure(self, Dims* shape) except -1 nogil:
        """Find the shape of the result, and the blocks."""
        return 0

    cdef int find_places(self, Index* places) except -1 nogil:
        return 0

    cdef int infer(self) except -1 nogil:
        cdef Dims shape
        if not is_integer(self.index.dtype):
            fail("input Index must hold integers")
        self.parameters.count, self.parameters.block, self.parameters.slabs = self.index.size, 1, 1
        self.measure(&shape)
        return self.declare(self.out, shape, self.x.dtype)

    cdef int plan(self) except -1 nogil:
        self.node.scratch_floats = self.parameters.count * sizeof(Index) // sizeof(float)
        return 0

    cdef int check_items(self) except -1 nogil:
        cdef vector[Index] places
        places.resize(self.parameters.count)
        self.find_places(places.data())
        self.parameters.places.assign(places.begin(), places.end())
        return 0

    cdef int execute(self) except -1 nogil:
        cdef Index* places = <Index*>self.node.scratch
        cdef Index slab, size = self.x.item_size, count = self.parameters.count, block = self.parameters.block
        cdef Index read = self.x.size // self.parameters.slabs * size, written = count * block * size
        self.find_places(places)
        for slab in range(self.parameters.slabs):
            read_blocks(self.x.data + slab * read, size, places, count, block, self.out.data + slab * written)
        return 0


cdef class Gather(Gathering):
    """A 0-d index drops the axis, except in index_select. Paddle also accepts a list of indices as one column."""

    cdef Numbers given_axis
    cdef Index axis
    cdef Dims source_shape
    cdef bint keeps_axis

    cdef int connect(self) except -1:
        self.keeps_axis = self.type == "index_select"
        self.given_axis = self.numbers("dim", (), 0) if self.keeps_axis else self.numbers("axis", ("Axis",), 0)
        return Gathering.connect(self)

    cdef int measure(self, Dims* shape) except -1 nogil:
        cdef Dims listed = self.index.shape
        self.axis = self.given_axis.read_axis(self.x.shape.rank)
        if listed.rank > 2 or (listed.rank == 2 and differ(listed[1], 1)):
            fail("input Index must have shape [], [n] or [n, 1]")
        listed = dims_of(1) if self.keeps_axis and listed.rank == 0 else listed.part(0, 1)
        self.source_shape = self.x.shape if self.x.shape.rank else dims_of(1)
        self.parameters.slabs = self.x.shape.product(0, self.axis)
        self.parameters.block = self.x.shape.product(self.axis + 1)
        shape[0] = self.x.shape.part(0, self.axis) + listed + self.x.shape.part(self.axis + 1)
        return 0

    def _infer(self):
        super()._infer()
        if self.x.symbolic and self.x.shape.rank == 1 and self.index.has_items():
            sizes, positions = self._type("X").items, self._type("Index").items
            if all([-len(sizes) <= position < len(sizes) for position in positions]):
                (<TensorType>self._results["Out"][0]).set_items([sizes[position] for position in positions])

    cdef int find_places(self, Index* places) except -1 nogil:
        return places_on_axis(places, self.index[0], self.source_shape, self.axis)


cdef class GatherNd(Gathering):
    lod_from = "X"

    cdef int measure(self, Dims* shape) except -1 nogil:
        if self.index.shape.rank == 0:
            fail("input Index must have an axis of coordinates")
        cdef Index depth = self.index.shape[-1]
        if not known(depth):
            give_up()
        if depth > self.x.shape.rank:
            fail("too many indices: the tensor has rank {}, but {} axes were indexed", self.x.shape.rank, depth)
        self.parameters.count, self.parameters.block = self.index.shape.product(0, -1), self.x.shape.product(depth)
        shape[0] = self.index.shape.part(0, -1) + self.x.shape.part(depth)
        return 0

    cdef int find_places(self, Index* places) except -1 nogil:
        return places_at_coordinates(places, self.index[0], self.x.shape)


cdef class IndexSample(Gathering):
    cdef Numbers given_axis
    cdef Index axis

    cdef int connect(self) except -1:
        self.given_axis.listed.assign(1, 1)
        return Gathering.connect(self)

    cdef int measure(self, Dims* shape) except -1 nogil:
        if self.index.shape.rank != self.x.shape.rank:
            fail("the index must have rank {}, as the tensor has", self.x.shape.rank)
        if self.x.shape.rank == 0:
            fail("a 0-d tensor cannot be indexed")
        self.axis = self.given_axis.read_axis(self.x.shape.rank)
        shape[0] = self.index.shape
        return 0

    cdef int find_places(self, Index* places) except -1 nogil:
        return places_along_axis(places, self.index[0], self.x.shape, self.axis)


cdef class TakeAlongAxis(IndexSample):
    data_slots = ("Input", "Index")
    _output_slot = "Result"

    cdef int connect(self) except -1:
        self.given_axis = self.numbers("Axis")
        return Gathering.connect(self)


cdef int _read_mask(Tensor* tensor, Value* mask) except -1 nogil:
    """Make `mask` say which items of a tensor are not zero."""
    cdef RowKernel cast = cast_kernel(tensor.dtype, kBool)
    if tensor.dtype == kBool:
        mask.share(tensor[0])
    elif cast is NULL:
        _read_mask_in_numpy(tensor, mask)
    else:
        mask.describe(tensor.shape, kBool)
        mask.allocate()
        map_items(cast, tensor.data, mask.data, mask.size)
    return 0


cdef int _read_mask_in_numpy(Tensor* tensor, Value* mask) except -1 with gil:
    return load_array(mask, np.asarray(as_array(tensor) != 0), [])


cdef class MaskedSelect(DynamicOperator):
    cdef Tensor* x
    cdef Tensor* given_mask
    cdef Tensor* out

    lod_from = None

    cdef int connect(self) except -1:
        self.x, self.given_mask, self.out = self.argument("X"), self.argument("Mask"), self.result("Y")
        return 0

    cdef int infer(self) except -1 nogil:
        return self.declare(self.out, dims_of(kUnknown), self.x.dtype)

    cdef int execute(self) except -1 nogil:
        cdef Dims shape
        cdef Value flags, mask, items, memory
        broadcast(self.x.shape, self.given_mask.shape, shape)
        _read_mask(self.given_mask, &flags)
        spread(flags, flags.shape, shape, mask, self.kernels[0], self.context.threads[0])
        spread(self.x[0], self.x.shape, shape, items, self.kernels[0], self.context.threads[0])
        cdef Index count = count_true(mask)
        cdef Index* places = new_places(&memory, count)
        places_of_true(places, count, mask, 1)
        self.create(self.out, dims_of(count), self.x.dtype)
        read_blocks(items.data, items.item_size, places, count, 1, self.out.data)
        return 0


cdef class WhereIndex(DynamicOperator):
    cdef Tensor* condition
    cdef Tensor* out

    cdef int connect(self) except -1:
        self.condition, self.out = self.argument("Condition"), self.result("Out")
        return 0

    cdef int infer(self) except -1 nogil:
        return self.declare(self.out, dims_of(kUnknown, self.condition.shape.rank), kInt64)

    cdef int execute(self) except -1 nogil:
        cdef Value mask, memory
        _read_mask(self.condition, &mask)
        cdef Index found, axis, count = count_true(mask), rank = mask.shape.rank
        cdef Index* places = new_places(&memory, count)
        cdef size_t rest
        places_of_true(places, count, mask, 1)
        self.create(self.out, dims_of(count, rank), kInt64)
        cdef int64_t* coordinates = <int64_t*>self.out.data
        for found in range(count if rank else 0):
            rest = places[found]
            for axis in range(rank - 1, 0, -1):
                coordinates[found * rank + axis] = rest % <size_t>mask.shape[axis]
                rest //= <size_t>mask.shape[axis]
            coordinates[found * rank] = rest
        return 0


register("gather", "index_select")(Gather)
register("gather_nd")(GatherNd)
register("index_sample")(IndexSample)
register("take_along_axis")(TakeAlongAxis)
register("masked_select")(MaskedSelect)
register("where_index")(WhereIndex)
