"""The random choices that a recipe makes, and the model inputs and weights that result."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import paddle
from numpy.typing import ArrayLike

# A variable of a static program; its class differs between Paddle 2 and 3.
Tensor = Any
Shape = Sequence[int]
T = TypeVar("T")

RELEASE = tuple(int(number) for number in paddle.__version__.split(".")[:2])
PADDLE_3 = RELEASE >= (3, 0)
# Earlier releases have no 0-d tensors, and few kernels that take empty ones.
HAS_SCALARS = RELEASE >= (2, 5)
FLOATS = ("float32", "float32", "float32", "float64")
INTEGERS = ("int32", "int64")
NUMBERS = FLOATS + INTEGERS
EVERY_DTYPE = (*NUMBERS, "bool")


class Draw:
    """`odd` is "nan" or "inf" to put those among the data, or "empty" for a batch of none."""

    def __init__(self, generator: np.random.Generator, odd: str = "") -> None:
        self.generator, self._odd = generator, odd
        self.inputs: list[Tensor] = []
        self.feeds: dict[str, np.ndarray] = {}
        self._open_first_axis = self.flag(0.25) or odd == "empty"

    def flag(self, chance: float = 0.5) -> bool:
        return bool(self.generator.random() < chance)

    def integer(self, low: int, high: int) -> int:
        """Both ends are included."""
        return int(self.generator.integers(low, high + 1))

    def integers(self, count: int, low: int, high: int) -> list[int]:
        return [self.integer(low, high) for _ in range(count)]

    def real(self, low: float = 0.1, high: float = 2.0) -> float:
        return round(self.generator.uniform(low, high), 2)

    def pick(self, *options: T) -> T:
        return options[self.integer(0, len(options) - 1)]

    def order(self, count: int) -> list[int]:
        return self.generator.permutation(count).tolist()

    def width(self) -> int:
        """A channel count or row length: small, or near the edge of a vector or a tile."""
        return self.integer(1, 7) if self.flag() else self.pick(8, 16, 24, 32, 48, 64) + self.pick(-1, 0, 0, 1)

    def shape(self, least_rank: int = 1, most_rank: int = 4, empty: float = 0.0) -> list[int]:
        """`empty` is the chance of a dimension of 0."""
        shape = self.integers(self.integer(least_rank, most_rank), 1, 5)
        if shape and self.flag(0.3):
            shape[self.integer(0, len(shape) - 1)] = self.width()
        if shape and self.flag(empty) and HAS_SCALARS:
            shape[self.integer(0, len(shape) - 1)] = 0
        return shape

    def any_shape(self) -> list[int]:
        return self.shape(0, 5, empty=0.08)

    def narrowed(self, shape: Shape) -> list[int]:
        """A shape that broadcasts to `shape`."""
        return [1 if self.flag(0.3) else size for size in shape[self.pick(0, self.integer(0, len(shape))) :]]

    def axis(self, shape: Shape) -> int:
        rank = max(len(shape), 1)
        return self.integer(-rank, rank - 1)

    def axes(self, shape: Shape, negative: bool = True) -> list[int]:
        """Distinct axes, in any order."""
        rank = len(shape)
        chosen = self.order(rank)[: self.integer(min(rank, 1), rank)]
        return [axis - rank if negative and self.flag(0.3) else axis for axis in chosen]

    def values(self, shape: Shape, dtype: str = "float32", span: tuple[float, float] | None = None) -> np.ndarray:
        if dtype == "bool":
            return np.asarray(self.generator.random(shape) < 0.5)
        if "int" in dtype:
            low, high = span or (-9, 9)
            return np.asarray(self.generator.integers(int(low), int(high) + 1, shape), dtype)
        return np.asarray(self.generator.uniform(*span, shape) if span else self.generator.normal(0, 1.5, shape), dtype)

    def feed(self, values: ArrayLike, dtype: str | None = None, fixed: bool = True) -> Tensor:
        """A model input that holds `values`. Unless it is `fixed`, some cases declare its first dimension as -1."""
        array, name = np.asarray(values, dtype), f"input{len(self.inputs)}"
        array = array if HAS_SCALARS else np.atleast_1d(array)
        declared = [-1, *array.shape[1:]] if array.ndim and self._open_first_axis and not fixed else array.shape
        self.feeds[name] = array if fixed else self._made_odd(array)
        self.inputs.append(paddle.static.data(name, list(declared), array.dtype.name))
        return self.inputs[-1]

    def _made_odd(self, array: np.ndarray, most: int = 3) -> np.ndarray:
        if self._odd == "empty" and array.ndim:
            return array[:0]
        if self._odd in ("nan", "inf") and array.size and array.dtype.kind == "f":
            for _ in range(self.integer(1, most)):
                array.flat[self.integer(0, array.size - 1)] = float(self._odd) * self.pick(1, -1)
        return array

    def x(self, shape: Shape, dtype: str = "float32", span: tuple[float, float] | None = None) -> Tensor:
        return self.feed(self.values(shape, dtype, span), fixed=False)

    def distinct(self, shape: Shape, dtype: str = "float32") -> Tensor:
        """An input without ties, whose order Paddle leaves to its C++ library."""
        size = int(np.prod(shape))
        values = (self.generator.permutation(size) - size // 2).reshape(shape).astype(dtype)
        return self.feed(self._made_odd(values, most=1))

    def index(self, shape: Shape, limit: int) -> Tensor:
        return self.feed(self.values(shape, self.pick(*INTEGERS), (0, limit - 1)))

    def weight(self, shape: Shape, dtype: str = "float32", span: tuple[float, float] = (-1, 1)) -> Tensor:
        """A stored parameter, or now and then an input in its place."""
        values = self.values(shape, dtype, span)
        if self.flag(0.15) or not values.size or not (shape or HAS_SCALARS):
            return self.feed(values)
        initializer = paddle.nn.initializer.Assign(values)
        return paddle.static.create_parameter(list(shape), dtype, default_initializer=initializer)

    def number(self, value: float, dtype: str = "int32") -> Any:
        """`value`, or an input that holds it."""
        return self.feed([value], dtype) if self.flag(0.3) else value

    def numbers(self, values: Sequence[int]) -> Any:
        """`values` as a list, as one input, or as a list with inputs in it."""
        if not values or self.flag():
            return list(values)
        return self.feed(values, "int32") if self.flag() else [self.number(value) for value in values]
