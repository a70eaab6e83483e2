"""Tensors made from numbers and shapes: fills, ranges and one-hot rows."""

cimport cython
from libc.math cimport ceil, isfinite
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.ops._operands import listed_values

from paddle_lite_py._native.cell cimport load_array, numpy_dtype
from paddle_lite_py._native.items cimport Scalar, fill_items, index_at, kLargestItem, scalar_of
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.typed cimport TensorType
from paddle_lite_py._native.values cimport (
    Dims, Numbers, Tensor, Value, axis_of, differ, dims_of, fail, is_floating, is_integer, kFloat32, kFloat64, kHuge,
    kInt32, kInt64, kUnknown, kUnknownDType, kUnset, known,
)


cdef class Fill(PlannedOperator):
    """Every item is `value`, or the item of `value_tensor`, which may change without a new plan."""

    cdef Tensor* value_tensor
    cdef Tensor* out
    cdef Scalar value
    cdef int dtype

    data_slots = ("ValueTensor", "@value")

    cdef int connect(self) except -1:
        self.out, self.value_tensor = self.result("Out"), self.optional_argument("ValueTensor")
        if self.value_tensor is NULL and "value" not in self.attrs:
            self.value_tensor = self.optional_argument("@value")
        return 0

    cdef int execute(self) except -1 nogil:
        cdef char item[kLargestItem]
        if self.value_tensor is not NULL:
            if self.value_tensor.size != 1:
                fail("input ValueTensor must hold one value")
            self.value.read(self.value_tensor[0])
        self.value.write(self.out.dtype, item)
        fill_items(self.out.data, self.out.size, item, self.out.item_size)
        return 0


cdef class FillConstant(Fill):
    """fill_constant_batch_size_like takes one dimension from its input."""

    cdef Numbers shape
    cdef Tensor* like
    cdef Index like_axis, out_axis
    cdef bint counts_sequences

    shape_only = ("Input",)
    lod_from = None

    def prepare(self):
        self.dtype = self.dtype_code("dtype", kFloat32)
        # `value` is a float32, so the text is the exact one.
        text = self.attr("str_value", "")
        parse = int if text.lstrip("-").isdigit() else complex if text.endswith(("j", "j)")) else float
        self.value = scalar_of(parse(text) if text else self.attrs.get("value", 0.0))
        self.like_axis, self.out_axis = self.attr("input_dim_idx", 0), self.attr("output_dim_idx", 0)
        self.counts_sequences = self.like_axis == 0 and self.type == "fill_constant_batch_size_like"

    cdef int connect(self) except -1:
        self.shape = self.numbers("shape", ("ShapeTensor", "ShapeTensorList"), [])
        self.like = self.optional_argument("Input")
        return Fill.connect(self)

    cdef Index batch_size(self) except -1 nogil:
        if self.counts_sequences and self.like.lod.depth():
            return <Index>self.like.lod.level(-1).size() - 1 if self.like.lod.has_offsets() else kUnknown
        if self.like.shape.rank == 0:
            fail("a 0-d tensor has no batch size")
        return self.like.shape[axis_of(self.like_axis, self.like.shape.rank)]

    cdef int infer(self) except -1 nogil:
        cdef Dims shape
        self.shape.read(shape)
        if self.like is not NULL:
            if shape.rank == 0:
                fail("shape [] has no place for a batch size")
            shape[axis_of(self.out_axis, shape.rank)] = self.batch_size()
        for axis in range(shape.rank):
            if known(shape[axis]) and shape[axis] < 0:
                fail("cannot make a tensor of shape {}", shape)
        return self.declare(self.out, shape, self.dtype)


cdef class FillLike(Fill):
    cdef Tensor* x
    cdef Scalar for_floats, for_integers

    shape_only = ("X",)

    def prepare(self):
        get = self.attrs.get
        self.dtype = self.dtype_code("dtype", kUnknownDType)
        # Before 2.5, fill_any had one attribute for floats and one for integers.
        self.for_floats = scalar_of(get("value", get("value_float", 0)))
        self.for_integers = scalar_of(get("value", get("value_int", 0)))

    cdef int connect(self) except -1:
        self.x = self.argument("X")
        return Fill.connect(self)

    cdef int infer(self) except -1 nogil:
        self.value = self.for_floats if is_floating(self.x.dtype) else self.for_integers
        return self.declare(self.out, self.x.shape, self.x.dtype if self.dtype == kUnknownDType else self.dtype)


cdef class AssignValue(PlannedOperator):
    cdef Tensor* out
    cdef Value values

    cdef int connect(self) except -1:
        self.out = self.result("Out")
        if self.values.kind == kUnset:
            with np.errstate(all="ignore"):
                load_array(&self.values, listed_values(self, self.dtype_attr()), [])
        return 0

    cdef int infer(self) except -1 nogil:
        return self.declare(self.out, self.values.shape, self.values.dtype)

    cdef int execute(self) except -1 nogil:
        memcpy(self.out.data, self.values.data, self.out.size * self.out.item_size)
        return 0


cdef class Size(PlannedOperator):
    cdef Tensor* x
    cdef Tensor* out

    data_slots = ()
    shape_only = ("Input",)

    cdef int connect(self) except -1:
        self.x, self.out = self.argument("Input"), self.result("Out")
        return 0

    cdef int infer(self) except -1 nogil:
        return self.declare(self.out, dims_of(), kInt64)

    def _infer(self):
        super()._infer()
        (<TensorType>self._results["Out"][0]).set_items([self._type("Input").size])

    cdef int execute(self) except -1 nogil:
        (<int64_t*>self.out.data)[0] = self.x.size
        return 0


cdef int _read_as(int dtype, Tensor* tensor, Scalar* number) except -1 nogil:
    """The one item of a tensor, after a cast."""
    cdef Value cast
    cdef char item[kLargestItem]
    number.read(tensor[0])
    number.write(dtype, item)
    cast.dtype, cast.data = dtype, item
    number.read(cast)
    return 0


cdef class Range(PlannedOperator):
    cdef Tensor* given_start
    cdef Tensor* given_end
    cdef Tensor* given_step
    cdef Tensor* out
    cdef int dtype
    cdef Scalar start, step

    data_slots = ()

    def prepare(self):
        self.dtype = self.dtype_code("dtype", kUnknownDType)

    cdef int connect(self) except -1:
        self.given_start, self.given_end = self.argument("Start"), self.argument("End")
        self.given_step, self.out = self.argument("Step"), self.result("Out")
        return 0

    cdef int infer(self) except -1 nogil:
        cdef int dtype = self.given_start.dtype if self.dtype == kUnknownDType else self.dtype
        if differ(self.given_start.size, 1) or differ(self.given_end.size, 1) or differ(self.given_step.size, 1):
            fail("Start, End and Step must each hold one value")
        if not (is_integer(dtype) or is_floating(dtype)):
            fail("a range must be of integers or floats")
        return self.declare(self.out, dims_of(self.count(dtype)), dtype)

    @cython.cdivision(True)
    cdef Index count(self, int dtype) except -1 nogil:
        if not (self.given_start.has_items() and self.given_step.has_items()):
            return kUnknown
        _read_as(dtype, self.given_start, &self.start)
        _read_as(dtype, self.given_step, &self.step)
        if self.step.real == 0:
            fail("the step is 0")
        if not self.given_end.has_items():
            return self.given_end.whole(0) if self.start.real == 0 and self.step.real == 1 else kUnknown
        cdef Scalar end
        _read_as(dtype, self.given_end, &end)
        cdef double steps = (end.real - self.start.real) / self.step.real
        if not isfinite(steps):
            fail("a range from {} to {} in steps of {} has no length", self.start.real, end.real, self.step.real)
        if steps > kHuge:
            return kHuge
        if is_integer(dtype):
            return _whole_steps(self.start.whole, end.whole, self.step.whole)
        if dtype != kFloat64:
            steps = (<float>end.real - <float>self.start.real) / <float>self.step.real
        return <Index>ceil(min(steps, kHuge)) if steps > 0 else 0

    cdef int plan(self) except -1 nogil:
        return 0 if self.out.dtype in (kInt32, kInt64, kFloat32) else self.use_numpy()

    cdef int execute(self) except -1 nogil:
        cdef Index at
        cdef uint64_t whole = self.start.whole
        cdef float real = self.start.real, real_step = self.step.real
        for at in range(self.out.size):
            if self.out.dtype == kInt64:
                (<int64_t*>self.out.data)[at] = <int64_t>whole
            elif self.out.dtype == kInt32:
                (<int32_t*>self.out.data)[at] = <int32_t>whole
            else:
                self.out.floats()[at] = real
            # Paddle adds the step again and again, and the rounding errors are part of its answer.
            whole, real = whole + <uint64_t>self.step.whole, real + real_step
        return 0

    def compute_general(self):
        dtype = numpy_dtype(self.out.dtype)
        steps = np.full(self.out.size, self.input("Step").astype(dtype).reshape(()))
        steps[:1] = self.input("Start").astype(dtype).reshape(())
        self.set_output("Out", steps.cumsum(dtype=dtype))


@cython.cdivision(True)
cdef Index _whole_steps(int64_t start, int64_t end, int64_t step) noexcept nogil:
    if start == end or (start < end) != (step > 0):
        return 0
    cdef uint64_t distance = <uint64_t>max(start, end) - <uint64_t>min(start, end)
    return (distance - 1) // (<uint64_t>step if step > 0 else -<uint64_t>step) + 1


cdef class OneHot(PlannedOperator):
    cdef Tensor* x
    cdef Tensor* out
    cdef Numbers given_depth
    cdef Index depth
    cdef int dtype
    cdef bint replaces_last_axis, allows_any_index

    def prepare(self):
        self.dtype, self.replaces_last_axis = self.dtype_code("dtype", kFloat32), self.type == "one_hot"
        self.allows_any_index = self.attr("allow_out_of_range", False)

    cdef int connect(self) except -1:
        self.x, self.out = self.argument("X"), self.result("Out")
        self.given_depth = self.numbers("depth", ("depth_tensor",))
        return 0

    cdef int infer(self) except -1 nogil:
        cdef Dims shape = self.x.shape
        if not is_integer(self.x.dtype):
            fail("input X must hold integers")
        self.given_depth.read_one(self.depth)
        if self.replaces_last_axis and shape.rank:
            if differ(shape[-1], 1):
                fail("input X has shape {}; expected a last dim of 1", shape)
            shape = shape.part(0, -1)
        if known(self.depth) and self.depth < 1 and self.x.size > 0 and not self.allows_any_index:
            fail("every index is out of range for a depth of {}", self.depth)
        return self.declare(self.out, shape + dims_of(self.depth), self.dtype)

    cdef int execute(self) except -1 nogil:
        cdef Index row, index, size = self.out.item_size
        cdef Scalar one
        cdef char item[kLargestItem]
        one.set_whole(1)
        one.write(self.dtype, item)
        memset(self.out.data, 0, self.out.size * size)
        for row in range(self.x.size):
            index = index_at(self.x[0], row)
            if 0 <= index < self.depth:
                memcpy(self.out.data + (row * self.depth + index) * size, item, size)
            elif not self.allows_any_index:
                fail("index {} is out of range for a depth of {}", index, self.depth)
        return 0


register("fill_constant", "fill_constant_batch_size_like")(FillConstant)
register("fill_any_like", "fill_any", "fill_zeros_like", "fill_zeros_like2")(FillLike)
register("assign_value")(AssignValue)
register("size")(Size)
register("range")(Range)
register("one_hot", "one_hot_v2")(OneHot)
