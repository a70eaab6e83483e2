"""Tensor arrays. An element shares the memory of the tensor that was written, so none of these copies but the last."""

from libc.stdint cimport int32_t

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py._native.typed import NOTHING, UNKNOWN, TensorType, common_type

from paddle_lite_py._native.compiled cimport DynamicOperator, Side, can_stay_on_device, kAtHome, kOnDevice
from paddle_lite_py._native.kernels cimport Index, Loop
from paddle_lite_py._native.operator cimport normalize_axis
from paddle_lite_py._native.values cimport (
    Dims, Tensor, Value, axis_of, dims_of, fail, kInt32, kInt64, kTensor, kTensorArray, kUnset, loop_over, plus,
)

# Writing past the end leaves a gap. This keeps a wild index from filling memory with it.
cdef Index LONGEST_GAP = 1 << 24


cdef int require_array(Tensor* array) except -1 nogil:
    """A variable that has no value is an empty array."""
    if array.kind == kUnset:
        array.make_array()
    return 0 if array.kind == kTensorArray else fail("the variable does not hold a tensor array")


cdef Index index_in(Tensor* index) except -1 nogil:
    if index.size != 1 or index.whole(0) < 0:
        fail("input I must be one index, not below 0")
    return index.whole(0)


cdef Value* element_of(Tensor* array, Index index) except NULL nogil:
    if index >= array.length() or array.element(index) is NULL:
        fail("nothing has been written at index {} of an array of {}", index, array.length())
    return <Value*>array.element(index)


def element_type(array):
    """The type of one element. Its unknown sizes need not be those of another."""
    if array is NOTHING or array.element is NOTHING:
        return NOTHING
    if array.element is None or array.element.shape is None:
        return array.element
    shape = [UNKNOWN if size == -1 else size for size in array.element.dims]
    return TensorType(shape, array.element.dtype, array.element.lod_level)


cdef class ArrayOperator(DynamicOperator):
    cdef Tensor* x
    cdef Tensor* out

    pure = False
    lod_from = None
    any_kind_slots = anywhere_slots = ("X",)
    _infers_from_any = True

    cdef int connect(self) except -1:
        self.x, self.out = self.argument("X"), self.result("Out")
        return 0


cdef class WriteToArray(ArrayOperator):
    cdef Tensor* index

    any_kind_slots = ()
    strided_slots = ("X",)
    _updated = ("Out",)

    def _infer(self):
        self._declare_as("Out", TensorType.array(self._type("X")))

    cdef int connect(self) except -1:
        self.index = self.argument("I")
        return ArrayOperator.connect(self)

    cdef int execute(self) except -1 nogil:
        require_array(self.out)
        cdef Index index = index_in(self.index)
        if index - self.out.length() > LONGEST_GAP:
            fail("index {} is too far past the end of an array of {}", index, self.out.length())
        self.out.set_element(index, self.x[0])
        return 0


cdef class ReadFromArray(ArrayOperator):
    cdef Tensor* index

    def _infer(self):
        self._declare_as("Out", element_type(self._type("X")))

    cdef int connect(self) except -1:
        self.index = self.argument("I")
        return ArrayOperator.connect(self)

    cdef int execute(self) except -1 nogil:
        require_array(self.x)
        self.out.share(element_of(self.x, index_in(self.index))[0])
        return 0


cdef class LodArrayLength(ArrayOperator):
    def _infer(self):
        self._declare("Out", (1,), np.int64)

    cdef int execute(self) except -1 nogil:
        require_array(self.x)
        self.create(self.out, dims_of(1), kInt64)
        (<Index*>self.out.data)[0] = self.x.length()
        return 0


cdef class ArrayPop(ArrayOperator):
    """Out is an element of tensor array X, and Rest the array without it."""

    cdef Tensor* rest
    cdef Index index

    def _infer(self):
        self._declare_as("Out", element_type(self._type("X")))
        self._declare_as("Rest", self._type("X"))

    cdef int connect(self) except -1:
        self.x, self.out, self.rest = self.argument("X"), self.optional_result("Out"), self.result("Rest")
        self.index = self.attr("index", -1)
        return 0

    cdef int execute(self) except -1 nogil:
        require_array(self.x)
        cdef Index length = self.x.length(), index = self.index + (length if self.index < 0 else 0)
        if not 0 <= index < length:
            fail("index {} is out of range for an array of {}", self.index, length)
        if self.out is not NULL:
            self.out.share(element_of(self.x, index)[0])
        self.rest.take(self.x[0])
        self.rest.erase_element(index)
        return 0


cdef class TensorArrayToTensor(ArrayOperator):
    cdef Tensor* lengths
    cdef Index given_axis
    cdef bint stacks

    device_kernels = ("map",)

    def prepare(self):
        self.given_axis, self.stacks = self.attr("axis", 0), self.attr("use_stack", False)

    def _infer(self):
        element = element_type(self._type("X"))
        self._declare("OutIndex", (UNKNOWN,), np.int32)
        if element is None or element.shape is None:
            return self._declare_as("Out", element)
        axis = normalize_axis(self.given_axis, element.rank + self.stacks)
        after = element.shape[axis if self.stacks else axis + 1 :]
        self._declare("Out", (*element.shape[:axis], UNKNOWN, *after), element.dtype)

    cdef int connect(self) except -1:
        self.lengths = self.optional_result("OutIndex")
        return ArrayOperator.connect(self)

    cdef Dims shape_of(self, Value* element, Index axis) noexcept nogil:
        cdef Dims shape = element.shape
        if self.stacks:
            shape.insert(min(axis, shape.rank), 1)
        return shape

    cdef int execute(self) except -1 nogil:
        require_array(self.x)
        if not self.x.length():
            fail("the array is empty")
        cdef Value* first = element_of(self.x, 0)
        cdef Index axis = axis_of(self.given_axis, first.shape.rank + self.stacks)
        cdef Dims shape = self.shape_of(first, axis)
        if shape.rank == 0:
            fail("0-d tensors can be stacked, but not joined")
        shape[axis] = self.measure(first, axis)
        self.create(self.out, shape, first.dtype)
        if self.out.size:
            self.gather(axis)
        self.create(self.lengths, dims_of(self.x.length()), kInt32)
        for index in range(0 if self.lengths is NULL else self.x.length()):
            first = element_of(self.x, index)
            (<int32_t*>self.lengths.data)[index] = <int32_t>(first.shape[axis] if axis < first.shape.rank else 1)
        return 0

    cdef Index measure(self, Value* first, Index axis) except -1 nogil:
        """The length of the result along the axis."""
        cdef Dims expected = self.shape_of(first, axis), shape
        cdef Index total = 0
        cdef Value* element
        for index in range(self.x.length()):
            element = element_of(self.x, index)
            shape = self.shape_of(element, axis)
            if shape.rank == expected.rank:
                expected[axis] = shape[axis]
            if element.kind != kTensor or element.dtype != first.dtype or shape != expected:
                fail("element {} ({}) does not fit the first ({}) in shape or dtype", index, element.shape, first.shape)
            total = plus(total, shape[axis])
        return total

    cdef int gather(self, Index axis) except -1 nogil:
        cdef Loop loop
        cdef Value* element
        cdef Dims shape, strides
        cdef Index first = 0
        cdef Side side = kAtHome
        for index in range(self.x.length()):
            if can_stay_on_device(element_of(self.x, index)):
                side = kOnDevice
        loop_over(loop, self.out[0])
        for index in range(self.x.length()):
            element = element_of(self.x, index)
            shape, strides = self.shape_of(element, axis), element.strides()
            if self.stacks:
                strides.insert(axis, 0)
            for each in range(loop.rank):
                loop.dims[each], loop.strides[1][each] = shape[each], strides[each]
            if element.size:
                self.copy_into(loop, element, self.out, first, side)
            first += shape[axis] * loop.strides[0][axis]
        return 0


register("write_to_array")(WriteToArray)
register("read_from_array")(ReadFromArray)
register("lod_array_length")(LodArrayLength)
register("array_pop")(ArrayPop)
register("tensor_array_to_tensor")(TensorArrayToTensor)
