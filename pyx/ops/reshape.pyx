"""Operators that give their input another shape, or just its shape. None moves data."""

from libc.stdint cimport int32_t, int64_t

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework.access import held_by
from paddle_lite_py.framework.dtypes import code_of

from paddle_lite_py._native.kernels cimport Index, kMaxRank
from paddle_lite_py._native.operator cimport Operator
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.typed cimport TensorType, dims_from, size_object
from paddle_lite_py._native.values cimport (
    Numbers, Tensor, axis_of, dims_of, fail, kInt32, kInt64, kUnknown, kUnknownRank, known,
)


cdef class Reshaping(PlannedOperator):
    cdef Tensor* x
    cdef Tensor* y

    moves_items = True

    cdef int connect(self) except -1:
        self.x, self.y = self.argument("X"), self.result("Out")
        return 0

    cdef int plan(self) except -1 nogil:
        self.y.view(self.x, 0)
        return 0


cdef void _copy_zeros(Dims shape, Dims* wanted) noexcept nogil:
    """A 0 copies the input's dim, unless the tensor is empty and it is the only way to say so."""
    cdef Index axis, shared = min(shape.rank, wanted.rank)
    cdef bint copies = shape.product() != 0 or wanted.count(-1)
    for axis in range(shared):
        copies = copies or wanted[0][axis] == shape[axis] == 0
    for axis in range(shared if copies else 0):
        if wanted[0][axis] == 0:
            wanted[0][axis] = shape[axis]


cdef void _cancel_symbols(Dims* a, Dims* b) noexcept nogil:
    for axis in reversed(range(a.rank)):
        if not known(a[0][axis]) and a[0][axis] != kUnknown and b.count(a[0][axis]):
            b.erase(b.find(a[0][axis]))
            a.erase(axis)


cdef Index _known_product(Dims dims, bint without_zeros) noexcept nogil:
    for axis in reversed(range(dims.rank)):
        if not known(dims[axis]) or (without_zeros and dims[axis] == 0):
            dims.erase(axis)
    return dims.product()


cdef Index _missing_size(Dims shape, Dims others) noexcept nogil:
    """What `others` lack to hold as many items as `shape`. It is -1 if nothing would do."""
    _cancel_symbols(&shape, &others)
    cdef Index size = shape.product(), given = others.product()
    if size == given == 0:
        return _known_product(shape, True) // _known_product(others, True)
    if known(size) and known(given):
        return size // given if given > 0 and size % given == 0 else -1
    if known(given) and given == _known_product(shape, False):
        for axis in reversed(range(shape.rank)):
            if known(shape[axis]):
                shape.erase(axis)
        return shape.product()
    return kUnknown


cdef int resolve_shape(Dims shape, Dims* wanted) except -1 nogil:
    """Fill in the 0s and the -1 of a reshape's `wanted`."""
    cdef Dims written = wanted[0]
    _copy_zeros(shape, wanted)
    cdef Dims others = wanted[0]
    cdef Index missing = wanted.find(-1)
    if wanted.count(-1) == 1:
        others.erase(missing)
        wanted[0][missing] = _missing_size(shape, others)
    cdef bint fits = not (wanted.all_known() and shape.all_known()) or wanted.product() == shape.product()
    for axis in range(wanted.rank):
        fits = fits and (wanted[0][axis] >= 0 or not known(wanted[0][axis]))
    return 0 if fits else fail("a tensor of shape {} cannot take shape {}", shape, written)


cdef class Reshape2(Reshaping):
    cdef Numbers wanted

    _infers_from_any = True

    cdef int connect(self) except -1:
        self.wanted = self.numbers("shape", ("ShapeTensor", "Shape"))
        return Reshaping.connect(self)

    cdef int infer(self) except -1 nogil:
        cdef Dims shape
        self.wanted.read(shape)
        if self.x.shape.rank != kUnknownRank:
            resolve_shape(self.x.shape, &shape)
        for axis in range(shape.rank if self.x.shape.rank == kUnknownRank else 0):
            shape[axis] = kUnknown if shape[axis] in (0, -1) else shape[axis]
        return self.declare(self.y, shape, self.x.dtype)


cdef class Squeeze2(Reshaping):
    cdef Numbers axes

    cdef int connect(self) except -1:
        self.axes = self.numbers("axes", (), [])
        return Reshaping.connect(self)

    cdef int infer(self) except -1 nogil:
        cdef Dims axes, shape
        cdef int rank = self.x.shape.rank
        self.axes.read(axes)
        for position in range(axes.rank):
            axes[position] = axis_of(axes[position], rank)
        for axis in range(rank):
            if (axes.rank and not axes.count(axis)) or (known(self.x.shape[axis]) and self.x.shape[axis] != 1):
                shape.push(self.x.shape[axis])
            elif not known(self.x.shape[axis]):
                # The axis stays unless it turns out to be 1.
                shape.rank = kUnknownRank
                break
        return self.declare(self.y, shape, self.x.dtype)


cdef class Unsqueeze2(Reshaping):
    cdef Numbers axes

    cdef int connect(self) except -1:
        self.axes = self.numbers("axes", ("AxesTensorList", "AxesTensor"), [])
        return Reshaping.connect(self)

    cdef int infer(self) except -1 nogil:
        cdef Dims axes, shape = self.x.shape
        self.axes.read(axes)
        if shape.rank + axes.rank > kMaxRank:
            fail("a tensor of rank {} is over the limit of {}", shape.rank + axes.rank, <int>kMaxRank)
        for position in range(axes.rank):
            shape.insert(axis_of(axes[position], shape.rank + 1), 1)
        return self.declare(self.y, shape, self.x.dtype)


cdef class Flatten2(Reshaping):
    cdef Index axis

    def prepare(self):
        self.axis = self.attr("axis", 1)

    cdef int infer(self) except -1 nogil:
        cdef Dims shape = self.x.shape
        if not 0 <= self.axis <= shape.rank:
            fail("axis {} is out of range for a tensor of rank {}", self.axis, shape.rank)
        return self.declare(self.y, dims_of(shape.product(0, self.axis), shape.product(self.axis)), self.x.dtype)


cdef class FlattenContiguousRange(Reshaping):
    cdef Index first_axis, last_axis

    def prepare(self):
        self.first_axis, self.last_axis = self.attr("start_axis", 1), self.attr("stop_axis", 1)

    cdef int infer(self) except -1 nogil:
        cdef Dims shape = self.x.shape
        cdef Index start = axis_of(self.first_axis, shape.rank), stop = axis_of(self.last_axis, shape.rank) + 1
        if start >= stop:
            fail("start_axis {} is after stop_axis {}", start, stop - 1)
        shape = shape.part(0, start) + dims_of(shape.product(start, stop)) + shape.part(stop)
        return self.declare(self.y, shape, self.x.dtype)


def dropout_factor(attrs):
    """What dropout multiplies by in inference, where it drops nothing."""
    upscaled = attrs.get("dropout_implementation", "downgrade_in_infer") == "upscale_in_train"
    return 1.0 if upscaled else 1.0 - attrs.get("dropout_prob", 0.5)


cdef class Dropout(Operator):
    lod_from = "X"

    def prepare(self):
        self.choice("dropout_implementation", "downgrade_in_infer", ("downgrade_in_infer", "upscale_in_train"))

    def _infer(self):
        self._declare("Out", self._type("X").shape, self._type("X").dtype)

    def compute(self):
        x = self.input("X")
        factor = dropout_factor({**self.attrs, "dropout_prob": self.attr("dropout_prob", 0.5)})
        self.set_output("Out", x if factor == 1 else x * x.dtype.type(factor))


cdef class Shape(PlannedOperator):
    cdef Tensor* x
    cdef Tensor* y
    cdef int dtype
    # Set by the layout pass when the input has been transposed.
    cdef Dims axes
    cdef Dims items

    data_slots = ()
    shape_only = ("Input",)

    def prepare(self):
        self.dtype, self.axes = self.dtype_code("dtype", kInt32), dims_from(self.attr("axes", None) or [])
        self.choice("dtype", -1, (-1, code_of("int32"), code_of("int64")))

    cdef int connect(self) except -1:
        self.x, self.y = self.argument("Input"), self.result("Out")
        return 0

    cdef int infer(self) except -1 nogil:
        self.items = self.x.shape if self.axes.rank == 0 else self.axes
        for position in range(self.axes.rank):
            self.items[position] = self.x.shape[axis_of(self.axes[position], self.x.shape.rank)]
        return self.declare(self.y, dims_of(self.items.rank), self.dtype)

    def _infer(self):
        super()._infer()
        (<TensorType>self._results["Out"][0]).set_items([size_object(self.items[at]) for at in range(self.items.rank)])

    cdef int execute(self) except -1 nogil:
        for position in range(self.items.rank):
            if self.dtype == kInt64:
                (<int64_t*>self.y.data)[position] = self.items[position]
            else:
                (<int32_t*>self.y.data)[position] = <int32_t>self.items[position]
        return 0

    def compute_general(self):
        held = held_by(self.input_vars("Input")[0])
        dims = [len(held)] if isinstance(held, list) else self.input("Input").shape
        self.set_output("Out", np.array(dims, self.dtype_attr("dtype", np.int32)))


register("reshape2", "reshape")(Reshape2)
register("squeeze2", "squeeze")(Squeeze2)
register("unsqueeze2", "unsqueeze")(Unsqueeze2)
register("flatten2", "flatten")(Flatten2)
register("flatten_contiguous_range")(FlattenContiguousRange)
register("dropout")(Dropout)
register("shape")(Shape)
