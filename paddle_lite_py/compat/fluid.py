"""Paddle 1's predictor, from `paddle.fluid.core`. Private."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import inference
from ..framework import Error, LoDTensor


class PaddleDType(enum.Enum):
    FLOAT32, INT64, INT32 = range(3)


class PaddleBuf:
    """A tensor's values, flat."""

    def __init__(self, data: ArrayLike = ()) -> None:
        self.reset(data)

    def reset(self, data: ArrayLike) -> None:
        self._values = np.ravel(data if isinstance(data, np.ndarray) else _from_list(data))

    def empty(self) -> bool:
        return not self._values.size

    def length(self) -> int:
        return self._values.nbytes

    def tolist(self, dtype: str) -> list[Any]:
        if self._values.dtype != dtype:
            raise Error(f"the tensor is {self._values.dtype}, not {dtype}")
        return self._values.tolist()

    def float_data(self) -> list[float]:
        return self.tolist("float32")

    def int64_data(self) -> list[int]:
        return self.tolist("int64")

    def int32_data(self) -> list[int]:
        return self.tolist("int32")


def _from_list(data: ArrayLike) -> np.ndarray:
    array = np.array(data)
    return array.astype(np.float32 if array.dtype.kind == "f" else np.int64)


class PaddleTensor:
    """Callers assign `name`, `shape`, `lod` and `data` in any order, so they are checked when it is fed."""

    def __init__(
        self, data: ArrayLike = (), name: str = "", lod: Iterable[Iterable[int]] = (), copy: bool = True
    ) -> None:
        self.name, self.shape, self.lod = name, list(np.shape(data)), [list(level) for level in lod]
        self.data = PaddleBuf(data.copy() if copy and isinstance(data, np.ndarray) else data)
        self.dtype = PaddleDType.__members__.get(self.data._values.dtype.name.upper())

    def as_ndarray(self) -> np.ndarray:
        try:
            return self.data._values.reshape(self.shape)
        except ValueError:
            raise Error(f"a PaddleTensor of shape {self.shape} holds {self.data._values.size} values") from None


class AnalysisPredictor(inference.Predictor):
    get_input_tensor = inference.Predictor.get_input_handle
    get_output_tensor = inference.Predictor.get_output_handle

    def zero_copy_run(self) -> bool:
        return bool(super().run())

    def run(self, inputs: Sequence[PaddleTensor]) -> list[PaddleTensor]:  # type: ignore[override]
        """Inputs are matched by name if they bear the model's names, and otherwise by position."""
        names = [tensor.name for tensor in inputs]
        feeds = [LoDTensor(tensor.as_ndarray(), tensor.lod) for tensor in inputs]
        by_name = sorted(names) == sorted(self.get_input_names())
        results = self._predictor.run_tensors(dict(zip(names, feeds, strict=True)) if by_name else feeds)
        return [
            PaddleTensor(np.asarray(result), name, result.lod(), copy=False)
            for name, result in zip(self.get_output_names(), results, strict=True)
        ]
