"""Arithmetic on broadcast tensors, and the operators that come down to it."""

from libcpp.vector cimport vector

import functools

import numpy as np

from paddle_lite_py._native.image import is_channels_last
from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error
from paddle_lite_py.framework.broadcast import aligned_shapes, broadcast_shape
from paddle_lite_py.framework.limits import within_limits

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.activation cimport activate_array, fused_activation
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.planned cimport Memory, PlannedOperator, Value, float_address, floats_of


cdef void _set_strides(k.Loop* loop, int operand, tuple shape, Index pitch) noexcept:
    """For an operand of the loop's rank, whose dims of 1 broadcast."""
    cdef Index axis, dim, stride = 1
    for axis in reversed(range(loop.rank)):
        dim = shape[axis]
        loop.strides[operand][axis] = 0 if dim == 1 else stride
        stride *= pitch if axis == loop.rank - 1 else dim


cdef void _set_loop(k.Loop* loop, tuple shape, Index pitch) noexcept:
    loop.rank = len(shape)
    for axis in range(loop.rank):
        loop.dims[axis] = shape[axis]
    _set_strides(loop, 0, shape, pitch)


cdef inline Index _last(tuple shape) noexcept:
    return shape[-1] if shape else 1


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

    cdef int kind
    cdef k.Loop loop
    cdef k.Activation activation
    cdef Value x, y, out
    cdef tuple x_shape, y_shape

    data_slots = ("X", "Y")

    def prepare(self):
        self.kind = BINARY[self.type][0]
        self.activation = fused_activation(self.attrs)

    def operand_shapes(self, x_shape, y_shape):
        return (
            (x_shape, y_shape)
            if len(x_shape) == len(y_shape)
            else aligned_shapes(x_shape, y_shape, self.attr("axis", -1))
        )

    cdef int plan(self) except -1:
        self.x, self.y = self.floats("X"), self.floats(self.data_slots[1])
        self.x_shape, self.y_shape = self.operand_shapes(self.x.shape, self.y.shape)
        self.out = self.result(
            "Out", self.x_shape if self.x_shape == self.y_shape else broadcast_shape(self.x_shape, self.y_shape)
        )
        if self.x_shape == self.x.shape:
            self.accept_pitch(self.x)
        if self.y_shape == self.y.shape:
            self.accept_pitch(self.y)
        self.accept_pitch(self.out)
        return 0

    cdef int place(self) except -1:
        _set_loop(&self.loop, self.out.shape, self.out.memory.pitch)
        _set_strides(
            &self.loop, 1, self.x_shape, self.x.memory.pitch if self.x_shape == self.x.shape else _last(self.x_shape)
        )
        _set_strides(
            &self.loop, 2, self.y_shape, self.y.memory.pitch if self.y_shape == self.y.shape else _last(self.y_shape)
        )
        return 0

    cdef int execute(self) except -1 nogil:
        self.kernels.binary(
            self.kind,
            self.loop,
            floats_of(self.x),
            floats_of(self.y),
            floats_of(self.out),
            self.activation,
            self.context.threads[0],
        )
        return 0

    def geometry(self):
        return self.kind, self.x_shape, self.y_shape, self.activation

    def function(self, x, y):
        return BINARY[self.type][1](x, y)

    def compute_general(self):
        x, y = self.input("X"), self.input(self.data_slots[1])
        x_shape, y_shape = self.operand_shapes(x.shape, y.shape)
        within_limits(broadcast_shape(x_shape, y_shape), x.dtype)
        # As in Paddle, a float with an integer stays that float type.
        floats = [array.dtype for array in (x, y) if array.dtype.kind in "fc"]
        dtype = np.result_type(*floats) if floats else np.result_type(x.dtype, y.dtype)
        out = self.function(x.reshape(x_shape).astype(dtype, copy=False), y.reshape(y_shape).astype(dtype, copy=False))
        self.set_output("Out", activate_array(self.activation, out))


cdef class Prelu(Binary):
    data_slots = ("X", "Alpha")

    def prepare(self):
        self.kind = k.kPrelu
        self.activation = fused_activation({})
        self.choice("mode", "all", ("all", "channel", "element"))

    def operand_shapes(self, x_shape, alpha_shape):
        shape, mode = [1] * len(x_shape), self.attr("mode", "all")
        if mode == "element":
            shape[1:] = x_shape[1:]
        elif mode == "channel":
            axis = -1 if is_channels_last(self, "data_format") else 1
            shape[axis] = x_shape[axis]
        if np.prod(shape) != np.prod(alpha_shape):
            raise Error(f"mode {mode!r} needs slopes of shape {shape}; got {list(alpha_shape)}")
        return x_shape, tuple(shape)

    def function(self, x, alpha):
        return np.where(x > 0, x, x * alpha)


cdef class Sum(PlannedOperator):
    """Adds any number of tensors of one shape. As in Paddle, empty ones are skipped."""

    cdef vector[Memory*] terms
    cdef Value out
    cdef k.Loop loop
    cdef k.Activation identity

    def prepare(self):
        self.identity = fused_activation({})

    def counted(self, shapes):
        """The positions of the inputs that count."""
        kept = [index for index, shape in enumerate(shapes) if 0 not in shape] or [0]
        for index in kept:
            if shapes[index] != shapes[kept[0]]:
                raise Error(
                    f"input {index} ({self.inputs['X'][index]!r}) has shape {list(shapes[index])}, "
                    f"but input {kept[0]} has {list(shapes[kept[0]])}"
                )
        return kept

    cdef int plan(self) except -1:
        cdef Value value
        values = self.arguments("X")
        values = [values[index] for index in self.counted([value.shape for value in values])]
        self.terms.clear()
        for value in values:
            if value.dtype != np.float32:
                self.decline()
            self.terms.push_back(&value.memory)
        if len(values) == 1:
            self.alias("Out", value, value.shape)
            return 0
        self.out = self.result("Out", value.shape)
        self.loop.rank, self.loop.dims[0] = 1, value.size
        self.loop.strides[0][0] = self.loop.strides[1][0] = self.loop.strides[2][0] = 1
        return 0

    cdef int execute(self) except -1 nogil:
        cdef size_t index
        cdef float* total = <float*>self.terms[0].data
        for index in range(1, self.terms.size()):
            self.kernels.binary(
                k.kAdd,
                self.loop,
                total,
                <float*>self.terms[index].data,
                floats_of(self.out),
                self.identity,
                self.context.threads[0],
            )
            total = floats_of(self.out)
        return 0

    def compute(self):
        held = [variable._value for variable in self.input_vars("X")]
        # Images on a GPU add themselves up.
        adder = next((value for value in held if hasattr(value, "add_up")), None)
        return super().compute() if adder is None else adder.add_up(self)

    def compute_general(self):
        arrays = self.input_list("X")
        self.set_output(
            "Out", functools.reduce(np.add, [arrays[index] for index in self.counted([a.shape for a in arrays])])
        )


cdef class AffineChannel(PlannedOperator):
    """X * Scale + Bias for each channel. Also takes an epilogue."""

    cdef Value x, y
    cdef k.Loop scaling
    cdef const float* scale_data
    cdef const float* shift_data
    cdef k.Activation identity, activation
    cdef object scale, shift

    output_slot = "Out"

    def prepare(self):
        self.identity, self.activation = fused_activation({}), fused_activation(self.attrs)

    def coefficients(self):
        return self.input("Scale"), self.input("Bias")

    def geometry(self):
        """The scale and the shift, their stride along each axis of X, and the activation."""
        return (
            self.scale,
            self.shift,
            [self.scaling.strides[2][axis] for axis in range(self.scaling.rank)],
            self.activation,
        )

    def float_coefficients(self):
        return [np.require(values, np.float32, "CA") for values in self.coefficients()]

    cdef int plan(self) except -1:
        self.x = self.floats("X")
        rank = len(self.x.shape)
        if rank < 2:
            raise Error(f"input X has shape {list(self.x.shape)}; expected rank 2 or more")
        axis = rank - 1 if is_channels_last(self, "data_layout") else 1
        tag = (self.type, self.attr("epsilon", None))
        self.scale, self.shift = self.prepared(tag, ("Scale", "Bias", "Mean", "Variance"), self.float_coefficients)
        if not self.scale.size == self.shift.size == self.x.shape[axis]:
            raise Error(f"the input has {self.x.shape[axis]} channels, and the weights {self.scale.size}")
        self.y = self.result(self.output_slot, self.x.shape)
        channels = tuple([dim if index == axis else 1 for index, dim in enumerate(self.x.shape)])
        _set_loop(&self.scaling, self.x.shape, self.x.shape[-1])
        _set_strides(&self.scaling, 1, self.x.shape, self.x.shape[-1])
        _set_strides(&self.scaling, 2, channels, channels[-1])
        self.scale_data, self.shift_data = float_address(self.scale), float_address(self.shift)
        return 0

    cdef int execute(self) except -1 nogil:
        cdef float* y = floats_of(self.y)
        self.kernels.binary(
            k.kMultiply, self.scaling, floats_of(self.x), self.scale_data, y, self.identity, self.context.threads[0]
        )
        self.kernels.binary(k.kAdd, self.scaling, y, self.shift_data, y, self.activation, self.context.threads[0])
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
    output_slot = "Y"

    def coefficients(self):
        given = self.optional_input("Scale"), self.optional_input("Bias"), self.input("Mean"), self.input("Variance")
        return batch_norm_coefficients(*given, self.attr("epsilon", 1e-5))

    cdef int plan(self) except -1:
        return self.decline() if uses_batch_statistics(self.attrs) else AffineChannel.plan(self)

    def compute_general(self):
        x = self.input("X")
        x = x if is_channels_last(self, "data_layout") else x.swapaxes(1, -1)
        if uses_batch_statistics(self.attrs):
            rows = x.reshape(-1, x.shape[-1]).astype(np.float64)
            given = self.optional_input("Scale"), self.optional_input("Bias"), rows.mean(0), rows.var(0)
            a, b = batch_norm_coefficients(*given, self.attr("epsilon", 1e-5))
        else:
            a, b = self.coefficients()
        y = activate_array(self.activation, (x * a + b).astype(x.dtype))
        self.set_output("Y", y if is_channels_last(self, "data_layout") else y.swapaxes(1, -1))


register(*BINARY)(Binary)
register("prelu")(Prelu)
register("sum")(Sum)
register("affine_channel")(AffineChannel)
register("batch_norm", "sync_batch_norm")(BatchNorm)
