"""A NumPy array with Paddle's level-of-detail offsets."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from .errors import Error

LoD = list[list[int]]


class LoDTensor:
    """An array whose rows may be grouped into sequences. `np.asarray(tensor)` shares its memory."""

    __slots__ = ("_array", "_lod")

    def __init__(self, array: np.typing.ArrayLike | None = None, lod: Iterable[Iterable[int]] = ()) -> None:
        self._array: np.ndarray | None = None if array is None else np.asarray(array)
        self._lod: LoD = []
        if isinstance(lod, np.ndarray) or lod:
            self.set_lod(lod)

    def set(self, array: np.typing.ArrayLike) -> None:
        """Hold a copy of `array`."""
        self._array = np.array(array, order="C")

    def share_data_with(self, source: np.typing.ArrayLike | LoDTensor) -> None:
        """Hold `source` itself, so that later writes to it are seen here."""
        self._array = np.asarray(source)

    def shape(self) -> list[int]:
        return list(np.asarray(self).shape)

    def lod(self) -> LoD:
        """Offsets for each level, outermost first."""
        return [list(level) for level in self._lod]

    def set_lod(self, lod: Iterable[Iterable[int]]) -> None:
        try:
            levels = [[operator.index(offset) for offset in level] for level in lod]
        except TypeError:
            raise Error(f"a LoD is a list of lists of integer offsets, such as [[0, 2, 5]]; got {lod!r}") from None
        for level in levels:
            if not level or level[0] != 0 or any(a > b for a, b in pairwise(level)):
                raise Error(f"LoD offsets must start at 0 and never decrease; got {level}")
        for outer, inner in pairwise(levels):
            if outer[-1] != len(inner) - 1:
                raise Error(f"a LoD level ends at {outer[-1]}, but the next level has {len(inner) - 1} sequences")
        self._lod = levels

    def __array__(self, dtype: np.typing.DTypeLike | None = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if self._array is None:
            raise Error("the tensor holds no data")
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __repr__(self) -> str:
        if self._array is None:
            return "<LoDTensor: empty>"
        lod = f" lod={self._lod}" if self._lod else ""
        return f"<LoDTensor {self._array.dtype}{list(self._array.shape)}{lod}>"
