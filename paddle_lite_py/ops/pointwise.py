"""Functions of several tensors, element by element."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._native.operator import Operator, register
from ..framework import Error
from ._rules import KeepsType, broadcast, complex_dtype, promoted, real_dtype


def _atan2(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    return np.arctan2(y, x, dtype=np.result_type(y, x) if y.dtype.kind == "f" else np.float64)


def _axpy(scale: np.ndarray, x: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """`scale` has one value for each channel of each sample."""
    return scale.reshape(x.shape[:2] + (1,) * (x.ndim - 2)) * x + bias


# The function, its input slots and its output slot.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], tuple[str, ...], str]] = {
    "atan2": (_atan2, ("X1", "X2"), "Out"),
    "axpy": (_axpy, ("Scale", "X", "Bias"), "Out"),
    "complex": (lambda real, imag: as_complex(np.stack(np.broadcast_arrays(real, imag), -1)), ("X", "Y"), "Out"),
    "elementwise_fmax": (np.fmax, ("X", "Y"), "Out"),
    "elementwise_fmin": (np.fmin, ("X", "Y"), "Out"),
    "elementwise_heaviside": (lambda x, y: np.where(x == 0, y, x > 0), ("X", "Y"), "Out"),
    "equal_all": (np.array_equal, ("X", "Y"), "Out"),
    "lerp": (lambda x, y, weight: x + weight * (y - x), ("X", "Y", "Weight"), "Out"),
    "minus": (np.subtract, ("X", "Y"), "Out"),
    "nextafter": (np.nextafter, ("x", "y"), "out"),
}


def as_complex(pairs: np.ndarray) -> np.ndarray:
    if pairs.shape[-1:] != (2,) or pairs.dtype not in (np.float32, np.float64):
        raise Error("complex numbers are made from pairs of float32 or float64")
    return np.ascontiguousarray(pairs).view(np.promote_types(pairs.dtype, np.complex64))[..., 0]


@register(*_FUNCTIONS)
class Pointwise(Operator):
    lod_from = "X"

    def _infer(self) -> None:
        function, inputs, output = _FUNCTIONS[self.type]
        types = list(map(self._type, inputs))
        shapes = [each.shape for each in (types[1:] if self.type == "axpy" else types)]
        shape = () if self.type == "equal_all" else broadcast(*shapes)
        sample = function(*(np.ones(1, each.dtype) for each in types))
        self._declare(output, shape, np.asarray(sample).dtype)

    def compute(self) -> None:
        function, inputs, output = _FUNCTIONS[self.type]
        self.set_output(output, function(*map(self.input, inputs)))


@register("as_complex")
class AsComplex(Operator):
    def _infer(self) -> None:
        x = self._type("X")
        self._declare("Out", x.shape[:-1], complex_dtype(x.dtype))

    def compute(self) -> None:
        self.set_output("Out", as_complex(self.input("X")))


@register("as_real")
class AsReal(Operator):
    def _infer(self) -> None:
        x = self._type("X")
        self._declare("Out", [*x.shape, 2], real_dtype(x.dtype))

    def compute(self) -> None:
        x = self.input("X")
        self.set_output("Out", np.stack([x.real, x.imag], axis=-1))


@register("isclose", "allclose")
class Isclose(Operator):
    def _infer(self) -> None:
        shape = broadcast(self._type("Input").shape, self._type("Other").shape)
        self._declare("Out", () if self.type == "allclose" else shape, np.bool_)

    def compute(self) -> None:
        close = np.isclose(
            self.input("Input"),
            self.input("Other"),
            # The attributes are text, to keep a double's precision.
            rtol=float(self.scalar("rtol", "Rtol", 1e-5)),
            atol=float(self.scalar("atol", "Atol", 1e-8)),
            equal_nan=self.attr("equal_nan", False),
        )
        self.set_output("Out", np.all(close) if self.type == "allclose" else close)


@register("label_smooth")
class LabelSmooth(Operator):
    lod_from = "X"

    def _infer(self) -> None:
        x = self._type("X")
        self._declare("Out", x.shape, np.result_type(promoted(self, "X", "PriorDist"), 1.0))

    def compute(self) -> None:
        x, prior, epsilon = self.input("X"), self.optional_input("PriorDist"), self.attr("epsilon", 0.0)
        self.set_output("Out", (1 - epsilon) * x + epsilon * (1 / x.shape[-1] if prior is None else prior.ravel()))


@register("shard_index")
class ShardIndex(KeepsType):
    """Indices within one of `nshards` equal parts of a table; those of other parts become `ignore_value`."""

    lod_from = "X"

    def compute(self) -> None:
        x, count = self.input("X"), self.attr("index_num")
        if x.size and not 0 <= x.min() <= x.max() < count:
            raise Error(f"indices span {x.min()} to {x.max()}, outside the table of {count}")
        shard, index = np.divmod(x, -(-count // self.attr("nshards")))
        result = np.where(shard == self.attr("shard_id"), index, self.attr("ignore_value", -1))
        self.set_output("Out", result.astype(x.dtype, copy=False))
