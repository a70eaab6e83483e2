"""Arithmetic on broadcast tensors, and the operators that come down to it."""

from libcpp.vector cimport vector

import functools

import numpy as np

from paddle_lite_py._native.image import is_channels_last
from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error
from paddle_lite_py.framework.access import held_by

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.activation cimport activate_array, fused_activation
from paddle_lite_py._native.cell cimport numpy_dtype, tuple_of
from paddle_lite_py._native.items cimport Mapping, Row, RowKernel, add_kernel, check_divisor, integer_kernel
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.parameters cimport AffineParameters, BinaryParameters
from paddle_lite_py._native.planned cimport PlannedOperator, float_address
from paddle_lite_py._native.values cimport (
    Dims, Tensor, TensorPointer, align_shapes, broadcast, differ, either, extents_of, fail, kFloat32, loop_over,
    promoted, read_broadcast, repeated,
)


def _divide(x, y):
    if x.dtype.kind not in "iu":
        return x / y
    if not y.all():
        raise Error("integer division by zero")
    # C's division, which rounds towards zero.
    return (x - np.fmod(x, y)) // y


cdef dict BINARY = {
    "elementwise_add": (k.kAdd, np.add),
    "elementwise_sub": (k.kSubtract, np.subtract),
    "elementwise_mul": (k.kMultiply, np.multiply),
    "elementwise_div": (k.kDivide, _divide),
    "elementwise_max": (k.kMaximum, np.maximum),
    "elementwise_min": (k.kMinimum, np.minimum),
}


cdef class Binary(PlannedOperator):
    """Also takes an epilogue."""

    cdef readonly BinaryParameters parameters
    cdef k.Loop loop
    cdef Index axis
    cdef Tensor* x
    cdef Tensor* y
    cdef Tensor* out
    cdef Dims x_shape, y_shape
    cdef Mapping for_integers

    data_slots = ("X", "Y")

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def prepare(self):
        self.parameters.kind, self.parameters.activation = BINARY[self.type][0], fused_activation(self.attrs)
        self.axis = self.attr("axis", -1)

    cdef int connect(self) except -1:
        self.x, self.y, self.out = self.argument("X"), self.argument(self.data_slots[1]), self.result("Out")
        return 0

    cdef int align(self) except -1 nogil:
        return align_shapes(self.x_shape, self.y_shape, self.axis)

    cdef int infer(self) except -1 nogil:
        cdef Dims shape
        self.x_shape, self.y_shape = self.x.shape, self.y.shape
        self.align()
        broadcast(self.x_shape, self.y_shape, shape)
        return self.declare(self.out, shape, promoted(self.x.dtype, self.y.dtype))

    cdef int plan(self) except -1 nogil:
        if not self.takes_floats():
            return self.plan_integers()
        self.parameters.x_shape, self.parameters.y_shape = extents_of(self.x_shape), extents_of(self.y_shape)
        if self.x_shape == self.x.shape:
            self.x.accept_pitch()
        if self.y_shape == self.y.shape:
            self.y.accept_pitch()
        self.out.accept_pitch()
        return 0

    cdef int plan_integers(self) except -1 nogil:
        cdef k.Activation* f = &self.parameters.activation
        if f.kind != k.kIdentity or f.scale != 1 or f.shift or f.levels.factor:
            return self.use_numpy()
        self.for_integers.start(integer_kernel(self.parameters.kind, self.out.dtype), self.out.shape)
        self.for_integers.add(self.x, self.x_shape, self.out.dtype)
        self.for_integers.add(self.y, self.y_shape, self.out.dtype)
        self.node.scratch_floats = self.for_integers.scratch_floats
        return 0 if self.for_integers.finish() else self.use_numpy()

    cdef int place(self) except -1 nogil:
        loop_over(self.loop, self.out[0])
        read_broadcast(self.loop, 1, self.x[0], self.x_shape)
        read_broadcast(self.loop, 2, self.y[0], self.y_shape)
        return 0

    cdef int execute(self) except -1 nogil:
        if self.out.dtype != kFloat32:
            if self.parameters.kind == k.kDivide:
                check_divisor(self.y[0])
            self.for_integers.run(self.out[0], self.node.scratch)
            return 0
        self.kernels.binary(
            self.parameters.kind, self.loop, self.x.floats(), self.y.floats(), self.out.floats(),
            self.parameters.activation, self.context.threads[0],
        )
        return 0

    def function(self, x, y, /):
        return BINARY[self.type][1](x, y)

    def compute_general(self):
        if not self.uses_numpy:
            raise Error("inputs of these types are not supported")
        dtype = numpy_dtype(self.out.dtype)
        x = self.input("X").reshape(tuple_of(self.x_shape)).astype(dtype, copy=False)
        y = self.input(self.data_slots[1]).reshape(tuple_of(self.y_shape)).astype(dtype, copy=False)
        self.set_output("Out", activate_array(self.parameters.activation, self.function(x, y)))


cdef class Prelu(Binary):
    cdef bint by_element, by_channel

    data_slots = ("X", "Alpha")

    def prepare(self):
        self.parameters.kind, self.parameters.activation = k.kPrelu, fused_activation({})
        mode = self.choice("mode", "all", ("all", "channel", "element"))
        self.by_element, self.by_channel = mode == "element", mode == "channel"
        self.axis = -1 if self.by_channel and is_channels_last(self, "data_format") else 1

    cdef int align(self) except -1 nogil:
        cdef Dims shape = repeated(1, self.x_shape.rank)
        if self.by_element:
            shape = shape.part(0, 1) + self.x_shape.part(1)
        elif self.by_channel:
            if shape.rank < (1 if self.axis < 0 else 2):
                fail("a tensor of shape {} has no channels", self.x_shape)
            shape[self.axis] = self.x_shape[self.axis]
        if differ(shape.product(), self.y.size):
            fail("this mode needs slopes of shape {}; got {}", shape, self.y.shape)
        self.y_shape = shape
        return 0

    def function(self, x, alpha, /):
        return np.where(x > 0, x, x * alpha)


cdef class Sum(PlannedOperator):
    """Adds any number of tensors of one shape. As in Paddle, empty ones are skipped."""

    cdef vector[TensorPointer] given, terms
    cdef Tensor* out
    cdef k.Loop loop
    cdef k.Activation identity

    def prepare(self):
        self.identity = fused_activation({})

    cdef int connect(self) except -1:
        self.given, self.out = self.arguments("X"), self.result("Out")
        return 0

    cdef int infer(self) except -1 nogil:
        cdef Index index, first = -1
        cdef Tensor* term
        self.terms.clear()
        for index in range(<Index>self.given.size()):
            term = self.given[index]
            if term.size == 0:
                continue
            if first < 0:
                first = index
            elif term.shape.differs_from(self.terms[0].shape):
                self.refuse_shape(index, first)
            self.terms.push_back(term)
        if first < 0:
            self.terms.push_back(self.given[0])
        cdef Dims shape = self.terms[0].shape
        cdef int dtype = self.terms[0].dtype
        for term in self.terms:
            dtype = promoted(dtype, term.dtype)
            for index in range(shape.rank):
                shape[index] = either(shape[index], term.shape[index])
        return self.declare(self.out, shape, dtype)

    cdef int refuse_shape(self, Index index, Index first) except -1 with gil:
        name = repr(self.inputs["X"][index]).encode()
        return fail(
            "input {} ({}) has shape {}, but input {} has {}",
            index, <const char*>name, self.given[index].shape, first, self.given[first].shape,
        )

    cdef int plan(self) except -1 nogil:
        if self.terms.size() == 1:
            self.out.view(self.terms[0], 0)
            return 0
        self.loop.rank, self.loop.dims[0] = 1, self.out.size
        self.loop.strides[0][0] = self.loop.strides[1][0] = self.loop.strides[2][0] = 1
        for term in self.terms:
            if term.dtype != self.out.dtype:
                return self.use_numpy()
        return self.use_numpy() if add_kernel(self.out.dtype) is NULL else 0

    cdef int add_integers(self) except -1 nogil:
        cdef RowKernel add = add_kernel(self.out.dtype)
        cdef Row rows[2]
        cdef size_t index
        rows[0] = Row(self.terms[0].data, 1)
        for index in range(1, self.terms.size()):
            rows[1] = Row(self.terms[index].data, 1)
            add(rows, self.out.data, self.out.size)
            rows[0].data = self.out.data
        return 0

    cdef int execute(self) except -1 nogil:
        cdef size_t index
        cdef float* total = self.terms[0].floats()
        if self.out.dtype != kFloat32:
            return self.add_integers()
        for index in range(1, self.terms.size()):
            self.kernels.binary(
                k.kAdd, self.loop, total, self.terms[index].floats(), self.out.floats(), self.identity,
                self.context.threads[0],
            )
            total = self.out.floats()
        return 0

    def compute(self):
        held = [held_by(variable) for variable in self.input_vars("X")]
        # Images on a GPU add themselves up.
        adder = next((value for value in held if hasattr(value, "add_up")), None)
        return super().compute() if adder is None else adder.add_up(self)

    def compute_general(self):
        self.set_output("Out", functools.reduce(np.add, [array for array in self.input_list("X") if array.size]))


cdef class AffineChannel(PlannedOperator):
    """X * Scale + Bias for each channel. Also takes an epilogue."""

    cdef readonly AffineParameters parameters
    cdef Tensor* x
    cdef Tensor* y
    cdef bint channels_last
    cdef k.Loop scaling
    cdef const float* scale_data
    cdef const float* shift_data
    cdef Index channels
    cdef k.Activation identity
    cdef object scale, shift

    output_slot = "Out"
    weight_slots = ("Scale", "Bias", "Mean", "Variance")

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def prepare(self):
        self.identity, self.parameters.activation = fused_activation({}), fused_activation(self.attrs)
        self.channels_last = is_channels_last(self, "data_layout")

    cdef int connect(self) except -1:
        self.x, self.y = self.argument("X"), self.result(self.output_slot)
        return 0

    def coefficients(self):
        return self.input("Scale"), self.input("Bias")

    def float_coefficients(self):
        return [np.require(values, np.float32, ["C", "A"]) for values in self.coefficients()]

    cdef int infer(self) except -1 nogil:
        if self.x.shape.rank < 2:
            fail("input X has shape {}; expected rank 2 or more", self.x.shape)
        self.parameters.axis = self.x.shape.rank - 1 if self.channels_last else 1
        for weights in self.node.arguments:
            if weights is not self.x and weights.size != 1 and differ(weights.size, self.x.shape[self.parameters.axis]):
                self.refuse_weights(weights.size)
        return self.declare(self.y, self.x.shape, self.x.dtype)

    cdef int refuse_weights(self, Index count) except -1 nogil:
        return fail("the input has {} channels, and the weights {}", self.x.shape[self.parameters.axis], count)

    cdef int plan(self) except -1 nogil:
        return 0 if self.takes_floats() else self.use_numpy()

    cdef int place(self) except -1 nogil:
        cdef Index axis = self.parameters.axis
        self.need_weights(0)
        if self.channels != self.x.shape[axis]:
            self.refuse_weights(self.channels)
        loop_over(self.scaling, self.y[0])
        read_broadcast(self.scaling, 1, self.x[0], self.x.shape)
        self.scaling.strides[2][axis] = 1
        return 0

    cdef int load_weights(self) except -1:
        tag = (self.type, self.attr("epsilon", None))
        self.scale, self.shift = self.prepared(tag, self.weight_slots, self.float_coefficients)
        self.scale_data, self.shift_data = float_address(self.scale), float_address(self.shift)
        self.channels = min(self.scale.size, self.shift.size)
        return 0

    cdef int execute(self) except -1 nogil:
        cdef float* y = self.y.floats()
        cdef k.Threads* threads = self.context.threads
        self.kernels.binary(k.kMultiply, self.scaling, self.x.floats(), self.scale_data, y, self.identity, threads[0])
        self.kernels.binary(k.kAdd, self.scaling, y, self.shift_data, y, self.parameters.activation, threads[0])
        return 0


def batch_norm_coefficients(scale, bias, mean, variance, epsilon):
    """(a, b) such that the normalised x is a * x + b. `scale` and `bias` may be None."""
    a = (1 if scale is None else scale.ravel()) / np.sqrt(variance.ravel().astype(np.float64) + epsilon)
    return a, (0 if bias is None else bias.ravel()) - mean.ravel() * a


def uses_batch_statistics(attrs):
    """Whether a batch_norm normalises by the batch itself, as in training."""
    testing = attrs.get("is_test", True) and not attrs.get("trainable_statistics", False)
    return not (testing or attrs.get("use_global_stats", False))


cdef class BatchNorm(AffineChannel):
    cdef bint by_batch

    output_slot = "Y"

    def prepare(self):
        super().prepare()
        self.by_batch = uses_batch_statistics(self.attrs)

    def coefficients(self):
        given = self.optional_input("Scale"), self.optional_input("Bias"), self.input("Mean"), self.input("Variance")
        return batch_norm_coefficients(*given, self.attr("epsilon", 1e-5))

    cdef int plan(self) except -1 nogil:
        return self.use_numpy() if self.by_batch else AffineChannel.plan(self)

    def compute_general(self):
        x = self.input("X")
        x = x if self.channels_last else x.swapaxes(1, -1)
        if self.by_batch:
            rows = x.reshape(-1, x.shape[-1]).astype(np.float64)
            given = self.optional_input("Scale"), self.optional_input("Bias"), rows.mean(0), rows.var(0)
            a, b = batch_norm_coefficients(*given, self.attr("epsilon", 1e-5))
        else:
            a, b = self.coefficients()
        y = activate_array(self.parameters.activation, (x * a + b).astype(x.dtype))
        self.set_output("Y", y if self.channels_last else y.swapaxes(1, -1))


register(*BINARY)(Binary)
register("prelu")(Prelu)
register("sum")(Sum)
register("affine_channel")(AffineChannel)
register("batch_norm", "sync_batch_norm")(BatchNorm)
