"""Comparisons, logic, casts, and the other functions of single items that have no SIMD kernel."""

from libc.stdint cimport int64_t

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error

from paddle_lite_py._native cimport items
from paddle_lite_py._native.cell cimport dtype_code, numpy_dtype, tuple_of
from paddle_lite_py._native.items cimport Mapping, Row, RowKernel, Scalar, promoted_as_numpy
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.typed cimport TensorType
from paddle_lite_py._native.values cimport (
    Dims, Number, Tensor, align_shapes, broadcast, is_floating, kBool, kFloat16, kFloat32, kInt32, kInt64,
)

# Past this many items, NumPy's vector code for a transcendental function makes up for the cost of calling it.
cdef Index MOST_FOR_LIBM = 2048


def _checked_divisor(y):
    if y.dtype.kind in "iu" and not y.all():
        raise Error("integer division by zero")
    return y


def _equal(x, y):
    return (x == y) | (np.abs(x - y) < 1e-8) if x.dtype.kind == "f" else x == y


def _unequal(x, y):
    return ~_equal(x, y)


def _power(x, y):
    if x.dtype.kind in "iu" and (y.dtype.kind == "f" or (y < 0).any()):
        return np.power(x.astype(np.float64), y).astype(x.dtype)
    return np.power(x, y.astype(x.dtype, copy=False))


# Each type's kernel, and the same in NumPy.
cdef dict PAIRS = {
    "equal": (items.kEqual, _equal),
    "not_equal": (items.kUnequal, _unequal),
    "less_than": (items.kLess, np.less),
    "less_equal": (items.kLessOrEqual, np.less_equal),
    "greater_than": (items.kGreater, np.greater),
    "greater_equal": (items.kGreaterOrEqual, np.greater_equal),
    "logical_and": (items.kAnd, np.logical_and),
    "logical_or": (items.kOr, np.logical_or),
    "logical_xor": (items.kXor, np.logical_xor),
    "bitwise_and": (items.kAnd, np.bitwise_and),
    "bitwise_or": (items.kOr, np.bitwise_or),
    "bitwise_xor": (items.kXor, np.bitwise_xor),
    "elementwise_mod": (items.kModulo, np.mod),
    "elementwise_floordiv": (items.kFloorQuotient, np.floor_divide),
    "elementwise_pow": (items.kPower, _power),
}
cdef dict SINGLES = {
    "logical_not": (items.kNot, np.logical_not),
    "bitwise_not": (items.kInvert, np.invert),
    "floor": (items.kFloor, np.floor),
    "ceil": (items.kCeil, np.ceil),
    "log": (items.kLog, np.log),
    "sin": (items.kSin, np.sin),
    "cos": (items.kCos, np.cos),
}


cdef class Pair(PlannedOperator):
    """A function of two broadcast tensors.

    elementwise_floordiv rounds down, as Paddle 2.6.2 and 3 do, or towards zero, as before 2.5, if not `round_down`.
    """

    cdef Tensor* x
    cdef Tensor* y
    cdef Tensor* out
    cdef int kind
    cdef Index axis
    cdef bint is_logical, divides
    cdef Dims x_shape, y_shape, shape
    cdef Mapping mapping

    data_slots = ("X", "Y")

    def prepare(self):
        self.kind, self.axis = PAIRS[self.type][0], self.attr("axis", -1)
        self.is_logical = self.type.startswith("logical_")
        self.divides = self.kind in (items.kModulo, items.kFloorQuotient)
        if self.kind == items.kFloorQuotient and not self.attr("round_down", True):
            self.kind = items.kQuotient

    cdef int connect(self) except -1:
        self.x, self.y, self.out = self.argument("X"), self.argument("Y"), self.result("Out")
        return 0

    cdef int operand_dtype(self) noexcept nogil:
        if self.is_logical:
            return kBool
        return self.x.dtype if self.kind == items.kPower else promoted_as_numpy(self.x.dtype, self.y.dtype)

    cdef int infer(self) except -1 nogil:
        self.x_shape, self.y_shape = self.x.shape, self.y.shape
        align_shapes(self.x_shape, self.y_shape, self.axis)
        broadcast(self.x_shape, self.y_shape, self.shape)
        cdef bint compares = self.kind <= items.kGreaterOrEqual
        return self.declare(self.out, self.shape, kBool if compares else self.operand_dtype())

    cdef int plan(self) except -1 nogil:
        cdef int dtype = self.operand_dtype()
        cdef bint has_power = self.out.size <= MOST_FOR_LIBM if dtype == kFloat32 else self.y.dtype == dtype
        if self.kind == items.kPower and not has_power:
            return self.use_numpy()
        self.mapping.start(items.kernel_of_pair(self.kind, dtype), self.shape)
        self.mapping.add(self.x, self.x_shape, dtype)
        self.mapping.add(self.y, self.y_shape, dtype)
        self.node.scratch_floats = self.mapping.scratch_floats
        return 0 if self.mapping.finish() else self.use_numpy()

    cdef int execute(self) except -1 nogil:
        if self.divides:
            items.check_divisor(self.y[0])
        self.mapping.run(self.out[0], self.node.scratch)
        return 0

    def compute_general(self):
        if not self.uses_numpy:
            raise Error("inputs of these types are not supported")
        x, y = self.input("X").reshape(tuple_of(self.x_shape)), self.input("Y").reshape(tuple_of(self.y_shape))
        y = _checked_divisor(y) if self.divides else y
        if self.kind == items.kQuotient:
            self.set_output("Out", np.trunc(x / y) if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y)
        else:
            self.set_output("Out", PAIRS[self.type][1](x, y))


cdef class Where(PlannedOperator):
    cdef Tensor* condition
    cdef Tensor* x
    cdef Tensor* y
    cdef Tensor* out
    cdef Dims shape
    cdef Mapping mapping

    data_slots = ("Condition", "X", "Y")

    cdef int connect(self) except -1:
        self.condition, self.x, self.y = self.argument("Condition"), self.argument("X"), self.argument("Y")
        self.out = self.result("Out")
        return 0

    cdef int infer(self) except -1 nogil:
        broadcast(self.x.shape, self.y.shape, self.shape)
        broadcast(self.condition.shape, self.shape, self.shape)
        return self.declare(self.out, self.shape, promoted_as_numpy(self.x.dtype, self.y.dtype))

    cdef int plan(self) except -1 nogil:
        self.mapping.start(items.select_kernel(self.out.item_size), self.shape)
        self.mapping.add(self.condition, self.condition.shape, kBool)
        self.mapping.add(self.x, self.x.shape, self.out.dtype)
        self.mapping.add(self.y, self.y.shape, self.out.dtype)
        self.node.scratch_floats = self.mapping.scratch_floats
        return 0 if self.mapping.finish() else self.use_numpy()

    cdef int execute(self) except -1 nogil:
        self.mapping.run(self.out[0], self.node.scratch)
        return 0

    def compute_general(self):
        self.set_output("Out", np.where(self.input("Condition"), self.input("X"), self.input("Y")))


cdef class OfOneTensor(PlannedOperator):
    """A subclass declares `out`, and plans with `use_kernel`."""

    cdef Tensor* x
    cdef Tensor* out
    cdef RowKernel kernel

    cdef int connect(self) except -1:
        self.x, self.out = self.argument("X"), self.result("Out")
        return 0

    cdef int use_kernel(self, RowKernel kernel) except -1 nogil:
        self.kernel = kernel
        return self.use_numpy() if kernel is NULL else 0

    cdef int execute(self) except -1 nogil:
        items.map_items(self.kernel, self.x.data, self.out.data, self.out.size)
        return 0


cdef class Single(OfOneTensor):
    """Integers are their own floor and ceiling, and come out of the transcendental functions as float32."""

    cdef int kind

    cdef void* parameters_address(self) noexcept nogil:
        return &self.kind

    def prepare(self):
        self.kind = SINGLES[self.type][0]

    cdef int infer(self) except -1 nogil:
        cdef int dtype = kBool if self.kind == items.kNot else self.x.dtype
        return self.declare(self.out, self.x.shape, kFloat32 if self.kind >= items.kLog and dtype < kFloat16 else dtype)

    cdef int plan(self) except -1 nogil:
        if self.kind in (items.kFloor, items.kCeil) and not is_floating(self.x.dtype):
            self.out.view(self.x, 0)
            return 0
        if self.kind >= items.kLog and self.x.size > MOST_FOR_LIBM:
            return self.use_numpy()
        return self.use_kernel(items.kernel_of_single(self.kind, self.x.dtype))

    def compute_general(self):
        x = self.input("X")
        if self.kind >= items.kLog:
            x = x.astype(np.promote_types(numpy_dtype(self.out.dtype), np.float32), copy=False)
        self.set_output("Out", SINGLES[self.type][1](x))


cdef class Cast(OfOneTensor):
    cdef int dtype

    def prepare(self):
        self.dtype = dtype_code(self.dtype_attr("out_dtype"))

    cdef int infer(self) except -1 nogil:
        return self.declare(self.out, self.x.shape, self.dtype)

    def _infer(self):
        super()._infer()
        if self.x.symbolic and self.dtype in (kInt32, kInt64):
            (<TensorType>self._results["Out"][0]).set_items(self._type("X").items)

    cdef int plan(self) except -1 nogil:
        if self.x.dtype == self.dtype:
            self.out.view(self.x, 0)
            return 0
        return self.use_kernel(items.cast_kernel(self.x.dtype, self.dtype))

    def compute_general(self):
        x, dtype = self.input("X"), numpy_dtype(self.dtype)
        self.set_output("Out", (x.real if x.dtype.kind == "c" and dtype.kind not in "cb" else x).astype(dtype))


cdef class Increment(OfOneTensor):
    cdef Number given_step
    # It holds an item of the input's type.
    cdef int64_t step

    cdef int connect(self) except -1:
        self.given_step = self.number("step", "", 1.0)
        return OfOneTensor.connect(self)

    cdef int infer(self) except -1 nogil:
        return self.declare(self.out, self.x.shape, self.x.dtype)

    cdef int plan(self) except -1 nogil:
        cdef Scalar step
        self.use_kernel(items.add_kernel(self.x.dtype))
        self.given_step.read(step.real)
        return 0 if self.uses_numpy else step.write(self.x.dtype, <char*>&self.step)

    cdef int execute(self) except -1 nogil:
        cdef Row rows[2]
        rows[0], rows[1] = Row(self.x.data, 1), Row(<char*>&self.step, 0)
        self.kernel(rows, self.out.data, self.out.size)
        return 0

    def compute_general(self):
        x = self.input("X")
        self.set_output("Out", x + x.dtype.type(self.attr("step", 1.0)))


register(*PAIRS)(Pair)
register(*SINGLES)(Single)
register("where")(Where)
register("cast")(Cast)
register("increment")(Increment)
