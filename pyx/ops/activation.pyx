"""Functions of one value that have a SIMD kernel, alone or as the epilogue of another operator.

An epilogue is these attributes: `activation` (an operator type below) with its `activation_attrs`, then `post_scale`
and `post_shift`, then `levels` (factor, low, high, step), which rounds as a quantised model asks. A residual is
added before the activation, or last if `residual_last` is set.
"""

import math

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.items cimport IntegerFunction
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.values cimport Number, Tensor, fail, is_integer, kBool, kFloat32, kInt32, kInt64

cdef double FLOAT_MAX = 3.4028234663852886e38

# Each type's kernel, and its (a, b, low, high) from the attributes.
cdef dict FORMS = {
    "relu": lambda get: (k.kRelu, 1, 0, 0, 0),
    "relu6": lambda get: (k.kClamp, 1, 0, 0, get("threshold", 6.0)),
    "brelu": lambda get: (k.kClamp, 1, 0, get("t_min", 0.0), get("t_max", 24.0)),
    "clip": lambda get: (k.kClamp, 1, 0, get("min", -FLOAT_MAX), get("max", FLOAT_MAX)),
    "leaky_relu": lambda get: (k.kLeaky, get("alpha", 0.02), 0, 0, 0),
    "hard_sigmoid": lambda get: (k.kRamp, get("slope", 0.2), get("offset", 0.5), 0, 1),
    "hard_swish": lambda get: (
        k.kHardGate,
        1 / get("scale", 6.0),
        get("offset", 3.0) / get("scale", 6.0),
        0,
        get("threshold", 6.0) / get("scale", 6.0),
    ),
    "swish": lambda get: (k.kSwish, get("beta", 1.0), 0, 0, 0),
    "silu": lambda get: (k.kSwish, 1, 0, 0, 0),
    "gelu": lambda get: (k.kGeluTanh if get("approximate", False) else k.kGelu, 1, 0, 0, 0),
    "sigmoid": lambda get: (k.kSigmoid, 1, 0, 0, 0),
    "tanh": lambda get: (k.kTanh, 1, 0, 0, 0),
    "mish": lambda get: (k.kMish, get("threshold", 20.0), 0, 0, 0),
    "erf": lambda get: (k.kErf, 1, 0, 0, 0),
    "exp": lambda get: (k.kExp, 1, 0, 0, 0),
    "sqrt": lambda get: (k.kSqrt, 1, 0, 0, 0),
    "rsqrt": lambda get: (k.kRsqrt, 1, 0, 0, 0),
    "square": lambda get: (k.kSquare, 1, 0, 0, 0),
    "abs": lambda get: (k.kAbs, 1, 0, 0, 0),
    "reciprocal": lambda get: (k.kReciprocal, 1, 0, 0, 0),
}
ACTIVATION_TYPES = frozenset(FORMS)
EPILOGUE_ATTRS = ("activation", "activation_attrs", "post_scale", "post_shift", "levels", "residual_last")


cdef Activation activation_of(form, double scale, double shift, levels) except *:
    cdef Activation f
    f.levels.factor, f.levels.low, f.levels.high, f.levels.step = levels or (0, 0, 0, 0)
    f.kind, f.a, f.b, f.low, f.high = form
    f.scale, f.shift = scale, shift
    if f.kind == k.kHardGate:
        # The gate absorbs the scale, which saves a multiplication for each value.
        f.a, f.b, f.scale = f.a * scale, f.b * scale, 1
        f.low, f.high = min(f.low * scale, f.high * scale), max(f.low * scale, f.high * scale)
    return f


cdef tuple IDENTITY = (k.kIdentity, 1, 0, 0, 0)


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


cdef erf(x):
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), x.dtype)


cdef evaluate_form(form, x):
    """The kernel's function in NumPy, for the data types that have no kernel."""
    kind, a, b, low, high = form
    if kind == k.kRelu:
        return np.fmax(x, 0)
    if kind == k.kClamp and x.dtype.kind in "iu":
        limits = np.iinfo(x.dtype)
        return np.clip(x, int(max(low, limits.min)), int(min(high, limits.max)))
    if kind == k.kClamp:
        return np.minimum(np.maximum(x, low), high)
    if kind == k.kHardGate:
        return x * np.clip(a * x + b, low, high)
    if kind == k.kLeaky:
        return np.where(x < 0, a * x, x)
    if kind == k.kRamp:
        return np.clip(a * x + b, low, high)
    if kind == k.kSigmoid:
        return 1 / (1 + np.exp(-x))
    if kind == k.kSwish:
        return x / (1 + np.exp(-a * x))
    if kind == k.kGelu:
        return x * (1 + erf(x * math.sqrt(0.5))) / 2
    if kind == k.kGeluTanh:
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    if kind == k.kMish:
        return x * np.tanh(np.where(x > a, x, np.log1p(np.exp(x))))
    if kind == k.kErf:
        return erf(x)
    if kind == k.kRsqrt:
        return 1 / np.sqrt(x)
    if kind == k.kReciprocal:
        return 1 / x
    simple = {k.kTanh: np.tanh, k.kExp: np.exp, k.kSqrt: np.sqrt, k.kSquare: np.square, k.kAbs: np.abs}
    return simple[kind](x) if kind in simple else x


cdef activate_array(Activation f, x):
    return after_function(f, evaluate_form((f.kind, f.a, f.b, f.low, f.high), x))


cdef after_function(Activation f, x):
    x = x if f.scale == 1 and f.shift == 0 else x * f.scale + f.shift
    return np.rint(np.clip(x * f.levels.factor, f.levels.low, f.levels.high)) * f.levels.step if f.levels.factor else x


cdef finish_array(Finish finish, x, residual):
    if residual is None:
        return activate_array(finish.activation, x)
    if finish.residual_last:
        return activate_array(finish.activation, x) + residual
    return activate_array(finish.activation, x + residual)


cdef class Unary(PlannedOperator):
    cdef readonly Activation parameters
    cdef Tensor* x
    cdef Tensor* y
    cdef IntegerFunction for_integers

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
        # The kernel has no threshold, which changes nothing from 10 up.
        cdef bint has_threshold = self.parameters.kind == k.kMish and self.parameters.a < 10
        return self.use_numpy() if has_threshold or not self.takes_floats() else 0

    cdef int execute(self) except -1 nogil:
        if self.x.dtype != kFloat32:
            self.for_integers.run(self.x[0], self.y[0])
            return 0
        self.kernels.activate(self.parameters, self.x.floats(), self.y.floats(), self.y.size, self.context.threads[0])
        return 0

    def compute_general(self):
        x = self.input("X")
        if x.dtype.kind in "iub" and not self.keeps_integers():
            x = x.astype(np.float32)
        self.set_output("Out", after_function(self.parameters, evaluate_form(self.form(), x)))


cdef class Clip(Unary):
    cdef Number low, high
    cdef double least, most

    def form(self):
        return k.kClamp, 1, 0, self.least, self.most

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


register(*[op_type for op_type in FORMS if op_type != "clip"])(Unary)
register("clip")(Clip)
register("pow")(Pow)
register("scale")(Scale)
register("round_to_levels")(RoundToLevels)
