"""`paddle.Tensor`: enough to make a model's inputs and to read its results. Private."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..framework import Error
from .environment import CPUPlace
from .unavailable import Partial, refusing

Axes = int | Sequence[int]
DTYPES = "bool uint8 int8 int16 int32 int64 float16 float32 float64 complex64 complex128".split()  # noqa: SIM905

_random = np.random.RandomState()


def _comparison(compare: Callable[[Any, Any], Any]) -> Any:
    return lambda self, other: Tensor(compare(self._values, other._values if isinstance(other, Tensor) else other))


def _listed(axes: Axes) -> list[int]:
    return list(axes) if isinstance(axes, Sequence) else [axes]


class Tensor(Partial):
    """Not an ndarray, since clients tell the two apart with `isinstance`."""

    _paddle_name = "paddle.Tensor"
    place = CPUPlace()
    stop_gradient = True

    def __init__(self, values: Any) -> None:
        self._values = np.asarray(values)

    @property
    def shape(self) -> list[int]:
        return list(self._values.shape)

    @property
    def dtype(self) -> np.dtype:
        return self._values.dtype

    @property
    def ndim(self) -> int:
        return self._values.ndim

    @property
    def size(self) -> int:
        return self._values.size

    def numpy(self) -> np.ndarray:
        return self._values.copy()

    def tolist(self) -> Any:
        return self._values.tolist()

    def item(self, *index: int) -> Any:
        return self._values.item(*index)

    def cpu(self) -> Tensor:
        return self

    detach = cpu

    def clone(self) -> Tensor:
        return Tensor(self.numpy())

    def astype(self, dtype: DTypeLike) -> Tensor:
        return Tensor(self._values.astype(dtype))

    cast = astype

    def reshape(self, shape: Sequence[int]) -> Tensor:
        """A size of 0 keeps that of the same axis."""
        return Tensor(self._values.reshape([size or self.shape[axis] for axis, size in enumerate(shape)]))

    def transpose(self, perm: Sequence[int]) -> Tensor:
        return Tensor(self._values.transpose(perm))

    def flatten(self, start_axis: int = 0, stop_axis: int = -1) -> Tensor:
        shape = self.shape or [1]
        axes = range(len(shape))
        start, stop = axes[start_axis], axes[stop_axis] + 1
        return Tensor(self._values.reshape([*shape[:start], math.prod(shape[start:stop]), *shape[stop:]]))

    def unsqueeze(self, axis: Axes) -> Tensor:
        """Several axes are inserted one after another."""
        values = self._values
        for each in _listed(axis):
            values = np.expand_dims(values, each)
        return Tensor(values)

    def squeeze(self, axis: Axes | None = None) -> Tensor:
        """An axis whose size is not 1 stays."""
        axes = range(self.ndim) if axis is None else _listed(axis)
        return Tensor(self._values.squeeze(tuple(each for each in axes if self.shape[each] == 1)))

    def argmax(self, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64") -> Tensor:
        return Tensor(np.argmax(self._values, axis, keepdims=keepdim)).astype(dtype)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._values, dtype) if copy else np.asarray(self._values, dtype)

    def __getitem__(self, index: Any) -> Tensor:
        return Tensor(self._values[index._values if isinstance(index, Tensor) else index])

    def __iter__(self) -> Iterator[Tensor]:
        return map(Tensor, self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return operator.index(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __repr__(self) -> str:
        values = np.array2string(self._values, separator=", ", prefix=" " * 7)
        return (
            f"Tensor(shape={self.shape}, dtype={self.dtype}, place={self.place}, stop_gradient=True,\n       {values})"
        )

    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __hash__ = object.__hash__

    # Python looks for operators on the class, so __getattr__ cannot explain them.
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __matmul__ = __neg__ = refusing(
        "Arithmetic on a paddle.Tensor (do it on tensor.numpy())"
    )
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = __rmatmul__ = __add__
    __abs__ = __and__ = __or__ = __xor__ = __invert__ = __add__
    __setitem__ = refusing("Assignment into a paddle.Tensor (do it on tensor.numpy())")


def to_tensor(data: Any, dtype: DTypeLike | None = None, place: object = None, stop_gradient: bool = True) -> Tensor:
    """A copy of `data`. Arrays keep their dtype; Python's floats, and lists of any floats, become float32."""
    try:
        values = np.array(data, dtype)
    except (TypeError, ValueError) as error:
        raise Error(f"to_tensor cannot make a tensor of this {type(data).__name__}: {error}") from None
    if values.dtype.name not in DTYPES:
        raise Error(f"to_tensor got values of dtype {values.dtype}; expected one of {', '.join(DTYPES)}")
    if dtype is None and not hasattr(data, "__array__") and values.dtype.kind in "fc":
        values = values.astype(np.float32 if values.dtype.kind == "f" else np.complex64)
    return Tensor(values)


def to_variable(
    value: Any, name: str | None = None, zero_copy: object = None, dtype: DTypeLike | None = None
) -> Tensor:
    """Fluid's `to_tensor`."""
    return to_tensor(value, dtype)


def as_function(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`paddle.argmax(x, ...)` from `x.argmax(...)`."""
    return lambda x, *args, name=None, **kwargs: method(Tensor(x), *args, **kwargs)


def softmax(x: Tensor, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    values = np.asarray(x, dtype)
    powers = np.exp(values - values.max(axis, keepdims=True))
    return Tensor(powers / powers.sum(axis, keepdims=True))


def seed(seed: int) -> None:
    """Make `rand` and `randn` repeat. Their numbers are not Paddle's."""
    _random.seed(seed % 2**32)


def _creator(make: Callable[[Any], Any]) -> Callable[..., Tensor]:
    def create(shape: Sequence[int], dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
        return Tensor(make(shape)).astype(np.float32 if dtype is None else dtype)

    return create


zeros, ones = _creator(np.zeros), _creator(np.ones)
rand, randn = _creator(_random.random_sample), _creator(_random.standard_normal)
