"""Functions of one value that have a SIMD kernel, alone or as the epilogue of another operator.

An epilogue is these attributes: `activation` (an operator type below) with its `activation_attrs`, then `post_scale`
and `post_shift`, then `levels` (factor, low, high, step), which rounds as a quantised model asks. A residual is
added before the activation, or last if `residual_last` is set. An int8 product and a blend also take the inputs
PostScale and PostShift, with a value for each channel, which come just before `levels`.
"""

import numpy as np

from paddle_lite_py._native.formulas import KINDS, evaluate
from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native cimport transformer as t
from paddle_lite_py._native.items cimport IntegerFunction
from paddle_lite_py._native.parameters cimport GateParameters
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.storage cimport gives_bytes
from paddle_lite_py._native.values cimport (
    Dims, Number, Tensor, fail, is_integer, kBool, kFloat32, kInt32, kInt64, known, over,
)

cdef double FLOAT_MAX = 3.4028234663852886e38

# From here up, mish's threshold changes nothing that a float holds.
cdef double HARMLESS_THRESHOLD = 10


cdef tuple mish_form(double threshold):
    return "kMishWithThreshold" if threshold < HARMLESS_THRESHOLD else "kMish", threshold, 0, 0, 0


# Each type's row of kernels/activations.h, and its (a, b, low, high) from the attributes.
cdef dict FORMS = {
    "relu": lambda get: ("kRelu", 1, 0, 0, 0),
    "relu6": lambda get: ("kClamp", 1, 0, 0, get("threshold", 6.0)),
    "brelu": lambda get: ("kClamp", 1, 0, get("t_min", 0.0), get("t_max", 24.0)),
    "clip": lambda get: ("kClamp", 1, 0, get("min", -FLOAT_MAX), get("max", FLOAT_MAX)),
    "leaky_relu": lambda get: ("kLeaky", get("alpha", 0.02), 0, 0, 0),
    "hard_sigmoid": lambda get: ("kRamp", get("slope", 0.2), get("offset", 0.5), 0, 1),
    "hard_swish": lambda get: (
        "kHardGate",
        1 / get("scale", 6.0),
        get("offset", 3.0) / get("scale", 6.0),
        0,
        get("threshold", 6.0) / get("scale", 6.0),
    ),
    "swish": lambda get: ("kSwish", get("beta", 1.0), 0, 0, 0),
    "silu": lambda get: ("kSwish", 1, 0, 0, 0),
    "gelu": lambda get: ("kGeluTanh" if get("approximate", False) else "kGelu", 1, 0, 0, 0),
    "sigmoid": lambda get: ("kSigmoid", 1, 0, 0, 0),
    "tanh": lambda get: ("kTanh", 1, 0, 0, 0),
    "mish": lambda get: mish_form(get("threshold", 20.0)),
    "erf": lambda get: ("kErf", 1, 0, 0, 0),
    "exp": lambda get: ("kExp", 1, 0, 0, 0),
    "sqrt": lambda get: ("kSqrt", 1, 0, 0, 0),
    "rsqrt": lambda get: ("kRsqrt", 1, 0, 0, 0),
    "square": lambda get: ("kSquare", 1, 0, 0, 0),
    "abs": lambda get: ("kAbs", 1, 0, 0, 0),
    "reciprocal": lambda get: ("kReciprocal", 1, 0, 0, 0),
}
ACTIVATION_TYPES = frozenset(FORMS)
EPILOGUE_ATTRS = ("activation", "activation_attrs", "post_scale", "post_shift", "levels", "residual_last")


cdef Activation activation_of(form, double scale, double shift, levels) except *:
    cdef Activation f
    f.levels.factor, f.levels.low, f.levels.high, f.levels.step = levels or (0, 0, 0, 0)
    name, f.a, f.b, f.low, f.high = form
    f.kind = KINDS[name]
    f.scale, f.shift = scale, shift
    if f.kind == k.kHardGate:
        # The gate absorbs the scale, which saves a multiplication for each value.
        f.a, f.b, f.scale = f.a * scale, f.b * scale, 1
        f.low, f.high = min(f.low * scale, f.high * scale), max(f.low * scale, f.high * scale)
    return f


cdef tuple IDENTITY = ("kIdentity", 1, 0, 0, 0)


cdef Activation fused_activation(dict attrs) except *:
    op_type = attrs.get("activation", "")
    if op_type and op_type not in FORMS:
        raise Error(f"attribute activation is {op_type!r}; expected one of {', '.join(FORMS)}")
    form = FORMS[op_type](dict(attrs.get("activation_attrs", {})).get) if op_type else IDENTITY
    return activation_of(form, attrs.get("post_scale", 1.0), attrs.get("post_shift", 0.0), attrs.get("levels"))


cdef Finish read_finish(dict attrs) except *:
    return Finish(fused_activation(attrs), attrs.get("residual_last", False))


cdef dict without_epilogue(dict attrs):
    return {name: value for name, value in attrs.items() if name not in EPILOGUE_ATTRS}


cdef activate_array(Activation f, x):
    return after_function(f, evaluate(x, f.kind, f.a, f.b, f.low, f.high))


cdef after_function(Activation f, x):
    return rounded(f.levels, x if f.scale == 1 and f.shift == 0 else x * f.scale + f.shift)


cdef rounded(k.Levels levels, x):
    return np.rint(np.clip(x * levels.factor, levels.low, levels.high)) * levels.step if levels.factor else x


cdef finish_array(Finish finish, x, residual, operator):
    """`operator` may have PostScale and PostShift, which run along the last axis."""
    cdef Activation f = finish.activation
    f.levels.factor = 0
    x = activate_array(f, x if residual is None or finish.residual_last else x + residual)
    if operator.has_input("PostScale"):
        x = x * operator.input("PostScale")
    if operator.has_input("PostShift"):
        x = x + operator.input("PostShift")
    x = rounded(finish.activation.levels, x)
    return x + residual if residual is not None and finish.residual_last else x


cdef k.Image as_pixel(Tensor* tensor) noexcept nogil:
    """All its values as the channels of one pixel."""
    cdef k.Image image
    image.data, image.storage, image.step = tensor.floats(), tensor.storage, tensor.step
    image.height = image.width = image.channel = 1
    image.channels = image.pixel = image.row = image.batch = tensor.size
    image.ring = 0
    return image


cdef class Unary(PlannedOperator):
    cdef readonly Activation parameters
    cdef Tensor* x
    cdef Tensor* y
    cdef IntegerFunction for_integers

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def form(self):
        return FORMS[self.type](self.attrs.get)

    def prepare(self):
        get = self.attrs.get
        self.parameters = activation_of(self.form(), get("post_scale", 1.0), get("post_shift", 0.0), get("levels"))

    cdef int connect(self) except -1:
        self.x, self.y = self.argument("X"), self.result("Out")
        return 0

    cdef bint keeps_integers(self) noexcept nogil:
        return self.parameters.kind in (k.kIdentity, k.kRelu, k.kClamp, k.kSquare, k.kAbs)

    cdef int infer(self) except -1 nogil:
        cdef bint becomes_float = (is_integer(self.x.dtype) or self.x.dtype == kBool) and not self.keeps_integers()
        return self.declare(self.y, self.x.shape, kFloat32 if becomes_float else self.x.dtype)

    cdef bint takes_integers(self) noexcept nogil:
        """Whether the input is of a type that IntegerFunction takes, and nothing follows the function."""
        cdef bint has_epilogue = self.parameters.scale != 1 or self.parameters.shift or self.parameters.levels.factor
        return self.x.dtype in (kInt32, kInt64) and not has_epilogue

    cdef int plan(self) except -1 nogil:
        if self.parameters.kind == k.kAbs and self.takes_integers():
            self.for_integers.set_magnitude(self.x.dtype)
            return 0
        if not self.takes_floats():
            return self.use_numpy()
        if gives_bytes(self.parameters.levels):
            self.x.accept_offer()
            self.y.offer(k.kLevels, self.parameters.levels.step)
        return 0

    cdef int execute(self) except -1 nogil:
        if self.x.storage != k.kFloats or self.y.storage != k.kFloats:
            self.kernels.activate_stored(self.parameters, as_pixel(self.x), as_pixel(self.y), self.context.threads[0])
            return 0
        if self.x.dtype != kFloat32:
            self.for_integers.run(self.x[0], self.y[0])
            return 0
        self.kernels.activate(self.parameters, self.x.floats(), self.y.floats(), self.y.size, self.context.threads[0])
        return 0

    def compute_general(self):
        x = self.input("X")
        if x.dtype.kind in "iub" and not self.keeps_integers():
            x = x.astype(np.float32)
        name, *numbers = self.form()
        self.set_output("Out", after_function(self.parameters, evaluate(x, KINDS[name], *numbers)))


cdef class Clip(Unary):
    cdef Number low, high
    cdef double least, most

    def form(self):
        return "kClamp", 1, 0, self.least, self.most

    cdef int connect(self) except -1:
        self.low, self.high = self.number("min", "Min", -FLOAT_MAX), self.number("max", "Max", FLOAT_MAX)
        return Unary.connect(self)

    cdef int plan(self) except -1 nogil:
        self.low.read(self.least)
        self.high.read(self.most)
        if self.least > self.most:
            fail("min {} is above max {}", self.least, self.most)
        self.parameters.low, self.parameters.high = self.least, self.most
        if self.takes_integers():
            self.for_integers.set_clamp(self.x.dtype, self.least, self.most)
            return 0
        return Unary.plan(self)


cdef class Pow(Unary):
    cdef Number factor

    def form(self):
        return IDENTITY

    cdef int connect(self) except -1:
        self.factor = self.number("factor", "FactorTensor", 1.0)
        return Unary.connect(self)

    cdef bint keeps_integers(self) noexcept nogil:
        return True

    cdef int plan(self) except -1 nogil:
        cdef double factor = 0
        self.factor.read(factor)
        self.parameters.kind = k.kSquare if factor == 2 else k.kSqrt if factor == 0.5 else k.kIdentity
        return Unary.plan(self) if factor in (0.5, 1, 2) else self.use_numpy()

    def compute_general(self):
        x, factor = self.input("X"), self.scalar("factor", "FactorTensor", 1.0)
        if x.dtype.kind in "iu":
            self.set_output("Out", x ** int(factor) if factor >= 0 else (x ** float(int(factor))).astype(x.dtype))
        else:
            self.set_output("Out", x * x * x if factor == 3 else np.power(x, x.dtype.type(factor)))


cdef class Scale(Unary):
    cdef Number factor, bias
    cdef bint adds_last

    def form(self):
        return IDENTITY

    cdef int connect(self) except -1:
        self.factor, self.bias = self.number("scale", "ScaleTensor", 1.0), self.number("bias", "", 0.0)
        self.adds_last = self.attr("bias_after_scale", True)
        return Unary.connect(self)

    cdef int plan(self) except -1 nogil:
        cdef double factor = 0, bias = 0
        self.factor.read(factor)
        self.bias.read(bias)
        if self.x.dtype in (kInt32, kInt64):
            self.for_integers.set_scale(self.x.dtype, factor, bias, self.adds_last)
            return 0
        self.parameters.scale, self.parameters.shift = factor, bias if self.adds_last else bias * factor
        return Unary.plan(self)

    def compute_general(self):
        x = self.input("X")
        # Paddle casts both numbers to the tensor's type first.
        scale = np.asarray(self.scalar("scale", "ScaleTensor", 1.0)).astype(x.dtype)
        bias = np.asarray(self.attr("bias", 0.0)).astype(x.dtype)
        self.set_output("Out", x * scale + bias if self.attr("bias_after_scale", True) else (x + bias) * scale)


cdef class RoundToLevels(Unary):
    """The `levels` of an epilogue, alone."""

    def form(self):
        return IDENTITY


cdef class Gate(PlannedOperator):
    """The epilogue of one half of each row, times the other half. The first holds the gates if `gates_first` is set."""

    cdef readonly GateParameters parameters
    cdef t.Gate args
    cdef Tensor* x
    cdef Tensor* y

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def prepare(self):
        self.parameters.activation = self.args.activation = fused_activation(self.attrs)
        self.parameters.gates_first = self.attr("gates_first", True)

    cdef int connect(self) except -1:
        self.x, self.y = self.argument("X"), self.result("Out")
        return 0

    cdef int infer(self) except -1 nogil:
        cdef Dims shape = self.x.shape
        if shape.rank == 0 or (known(shape[-1]) and shape[-1] % 2):
            fail("a tensor of shape {} does not have rows with two halves", shape)
        shape[-1] = over(shape[-1], 2)
        return self.declare(self.y, shape, self.x.dtype)

    cdef int plan(self) except -1 nogil:
        self.args.rows, self.args.columns = self.y.shape.product(0, -1), self.y.shape[-1]
        self.args.stride = self.x.shape[-1]
        return 0 if self.takes_floats() else self.use_numpy()

    cdef int execute(self) except -1 nogil:
        cdef const float* first = self.x.floats()
        cdef const float* second = first + self.args.columns
        self.args.gates = first if self.parameters.gates_first else second
        self.args.values = second if self.parameters.gates_first else first
        self.args.y = self.y.floats()
        t.transformer_kernels(self.kernels).gate(self.args, self.context.threads[0])
        return 0


register("gate")(Gate)
register(*[op_type for op_type in FORMS if op_type != "clip"])(Unary)
register("clip")(Clip)
register("pow")(Pow)
register("scale")(Scale)
register("round_to_levels")(RoundToLevels)
