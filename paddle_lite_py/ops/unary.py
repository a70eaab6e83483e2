"""Functions of one tensor, element by element."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._native.operator import Operator, register
from ..framework import Error
from ..framework.locking import importing
from ._operands import round_half_away
from ._rules import KeepsType

# Where the Bessel functions change from the power series to the asymptotic one; this many terms make both exact.
_BESSEL_FAR, _BESSEL_TERMS = 25, 44
# B2, B4, ... B12.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730)


def _elu(x: np.ndarray, alpha: float) -> np.ndarray:
    return np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0))


def _softplus(x: np.ndarray, beta: float, threshold: float) -> np.ndarray:
    scaled = x * beta
    return np.where(scaled > threshold, x, np.log1p(np.exp(scaled)) / beta)


def _logit(x: np.ndarray, eps: float) -> np.ndarray:
    if eps:
        x = np.maximum(np.minimum(x, 1 - eps), eps)
    return np.log(x / (1 - x))


def _erfinv(x: np.ndarray) -> np.ndarray:
    with importing:
        from statistics import NormalDist

    # The lower tail keeps its precision as |x| nears 1.
    tail = (1 - np.abs(x.astype(np.float64))) / 2
    magnitude = np.where(tail <= 0, np.inf, np.nan)
    magnitude[tail > 0] = np.vectorize(NormalDist().inv_cdf, [np.float64])(tail[tail > 0]) / -math.sqrt(2)
    return np.copysign(magnitude, x)


def _lgamma(x: np.ndarray) -> np.ndarray:
    poles = (x <= 0) & (x == np.floor(x))
    return np.where(poles, np.inf, np.vectorize(math.lgamma, [np.float64])(np.where(poles, 1, x)))


def _digamma(x: np.ndarray) -> np.ndarray:
    x = x.astype(np.float64)
    # Reflect to the positive side, then step up to where the asymptotic series is exact to double precision.
    positive = np.where(x < 0, 1 - x, x)
    steps = 16
    far = positive + steps
    series = np.polyval([1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12, 0], far**-2)
    result = np.log(far) - 0.5 / far - series - sum(1 / (positive + step) for step in range(steps))
    result = np.where(x < 0, result - np.pi / np.tan(np.pi * x), result)
    return np.where((x <= 0) & (x == np.floor(x)), np.nan, result)


def _hurwitz_zeta(power: int, x: np.ndarray) -> np.ndarray:
    """The sum of (x + k) ** -power over all k from 0, for positive x. Euler-Maclaurin's formula gives the tail."""
    steps = 16
    far = x + steps
    total = far ** (1 - power) / (power - 1) + far**-power / 2
    factor = power / 2 * far ** (-power - 1)
    for index, bernoulli in enumerate(_BERNOULLI, 1):
        total = total + bernoulli * factor
        order = 2 * index
        factor = factor * ((power + order - 1) * (power + order) / ((order + 1) * (order + 2))) / far**2
    return total + sum((x + step) ** -power for step in range(steps))


def _polygamma(x: np.ndarray, n: float) -> np.ndarray:
    if n < 0:
        raise Error(f"n is {n:g}; expected 0 or more")
    if n == 0:
        return _digamma(x)
    x, power = x.astype(np.float64), int(n) + 1
    sign = (-1) ** power
    # The terms left of zero mirror a stretch of terms on its right.
    fraction = x - np.floor(x)
    mirrored = _hurwitz_zeta(power, 1 - fraction) - _hurwitz_zeta(power, 1 - x)
    zeta = np.where(x > 0, _hurwitz_zeta(power, x), _hurwitz_zeta(power, fraction) + sign * mirrored)
    poles = (x <= 0) & (x == np.floor(x))
    return sign * np.exp(math.lgamma(power)) * np.where(poles, np.inf, zeta)


def _scaled_bessel(x: np.ndarray, order: int) -> np.ndarray:
    """exp(-|x|) times the modified Bessel function of the first kind, of order 0 or 1."""
    magnitude = np.abs(x.astype(np.float64))
    near, far = np.minimum(magnitude, _BESSEL_FAR), np.maximum(magnitude, _BESSEL_FAR)
    near_sum = near_term = (near / 2) ** order * np.exp(-near)
    far_sum = far_term = 1 / np.sqrt(2 * np.pi * far)
    for k in range(1, _BESSEL_TERMS):
        near_term = near_term * near**2 / (4 * k * (k + order))
        far_term = far_term * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k * far)
        near_sum, far_sum = near_sum + near_term, far_sum + far_term
    result = np.where(magnitude < _BESSEL_FAR, near_sum, far_sum)
    return np.copysign(result, x) if order else result


def _logsigmoid(x: np.ndarray) -> np.ndarray:
    shift = np.maximum(-x, 0)
    return -shift - np.log1p(np.exp(np.minimum(-shift, -x - shift)))


# Each function takes the tensor, then the values of the attributes that are listed with their defaults.
# Those that multiply by a mask do so because Paddle does, which makes NaN of an infinity that is masked out.
_REAL_VALUED: dict[str, tuple[Callable[..., Any], dict[str, float]]] = {
    "acos": (np.arccos, {}),
    "acosh": (np.arccosh, {}),
    "asin": (np.arcsin, {}),
    "asinh": (np.arcsinh, {}),
    "atan": (np.arctan, {}),
    "atanh": (np.arctanh, {}),
    "celu": (lambda x, alpha: np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0) / alpha), {"alpha": 1.0}),
    "cosh": (np.cosh, {}),
    "digamma": (_digamma, {}),
    "elu": (_elu, {"alpha": 1.0}),
    "erfinv": (_erfinv, {}),
    "expm1": (np.expm1, {}),
    "hard_shrink": (lambda x, limit: x * ((x < -limit) | (x > limit)), {"threshold": 0.5}),
    "i0": (np.i0, {}),
    "i0e": (lambda x: _scaled_bessel(x, 0), {}),
    "i1": (lambda x: _scaled_bessel(x, 1) * np.exp(np.abs(x)), {}),
    "i1e": (lambda x: _scaled_bessel(x, 1), {}),
    "lgamma": (_lgamma, {}),
    "log10": (np.log10, {}),
    "log1p": (np.log1p, {}),
    "log2": (np.log2, {}),
    "logit": (_logit, {"eps": 1e-6}),
    "logsigmoid": (_logsigmoid, {}),
    "polygamma": (_polygamma, {"n": 0}),
    "relu_clipped": (lambda x, limit: np.clip(x, 0, limit), {"Relu_clipped_coef": 6.0}),
    # Outside training, the slope is the middle of its range.
    "rrelu": (lambda x, low, high: np.where(x < 0, x * ((low + high) / 2), x), {"lower": 1 / 8, "upper": 1 / 3}),
    "selu": (
        lambda x, scale, alpha: scale * _elu(x, alpha),
        {"scale": 1.0507009873554805, "alpha": 1.6732632423543772},
    ),
    "sinh": (np.sinh, {}),
    "soft_relu": (lambda x, limit: np.log1p(np.exp(np.clip(x, -limit, limit))), {"threshold": 40.0}),
    "softplus": (_softplus, {"beta": 1.0, "threshold": 20.0}),
    "softshrink": (lambda x, limit: (x > limit) * (x - limit) + (x < -limit) * (x + limit), {"lambda": 0.5}),
    "softsign": (lambda x: x / (1 + np.abs(x)), {}),
    "stanh": (lambda x, a, b: b * np.tanh(a * x), {"scale_a": 0.67, "scale_b": 1.7159}),
    "tan": (np.tan, {}),
    "tanh_shrink": (lambda x: x - np.tanh(x), {}),
    "thresholded_relu": (
        lambda x, limit, value: (x > limit) * x + (x <= limit) * x.dtype.type(value),
        {"threshold": 1.0, "value": 0.0},
    ),
}

_ANY_DTYPE: dict[str, Callable[[np.ndarray], Any]] = {
    "trunc": lambda x: np.trunc(x) if x.dtype.kind == "f" else x,
    "negative": np.negative,
    "sign": np.sign,
    "isfinite_v2": np.isfinite,
    "isinf_v2": np.isinf,
    "isnan_v2": np.isnan,
    # Fluid's forms give one answer for the whole tensor.
    "isfinite": lambda x: [np.isfinite(x).all()],
    "isinf": lambda x: [np.isinf(x).any()],
    "isnan": lambda x: [np.isnan(x).any()],
    "angle": np.angle,
    "conj": lambda x: x.conj(),
    "imag": np.imag,
    "real": np.real,
}


def _result_dtype(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.kind in "fc" else np.dtype(np.float32)


@register(*_REAL_VALUED)
class RealFunction(Operator):
    """A function with real values: integers come out as float32."""

    lod_from = "X"

    def prepare(self) -> None:
        self._function, defaults = _REAL_VALUED[self.type]
        self._parameters = [float(self.attr(name, default)) for name, default in defaults.items()]
        # Paddle's later operators have slots in lower case.
        self._source, self._target = ("x", "out") if self.has_input("x") else ("X", "Out")

    def _infer(self) -> None:
        x = self._type(self._source)
        self._declare(self._target, x.shape, _result_dtype(x.dtype))

    def compute(self) -> None:
        x = self.input(self._source)
        dtype = _result_dtype(x.dtype)
        result = self._function(x.astype(np.promote_types(dtype, np.float32), copy=False), *self._parameters)
        self.set_output(self._target, np.asarray(result, dtype))


@register(*_ANY_DTYPE)
class PlainFunction(Operator):
    lod_from = "X"

    def _infer(self) -> None:
        x = self._type("X")
        sample = np.asarray(_ANY_DTYPE[self.type](np.ones((), x.dtype)))
        self._declare("Out", sample.shape or x.shape, sample.dtype)

    def compute(self) -> None:
        self.set_output("Out", _ANY_DTYPE[self.type](self.input("X")))


@register("round")
class Round(KeepsType):
    """Halves go away from zero as in Paddle 2, or with `half_to_even` as in Paddle 3."""

    lod_from = "X"

    def compute(self) -> None:
        x, decimals = self.input("X"), self.attr("decimals", 0)
        nearest: Callable[[np.ndarray], np.ndarray] = np.rint if self.attr("half_to_even", False) else round_half_away
        if x.dtype.kind != "f":
            result = x
        elif decimals > 0:
            result = nearest(x * 10.0**decimals) / 10.0**decimals
        elif decimals < 0:
            result = nearest(x / 10.0**-decimals) * 10.0**-decimals
        else:
            result = nearest(x)
        self.set_output("Out", np.where(np.isinf(x), x, result))
