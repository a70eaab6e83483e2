"""A PIR program in memory: operations that take and give values, by position."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...framework import Error


@dataclass(eq=False, slots=True)
class Value:
    """A tensor, a tensor array, or a vector of tensors (`items`). It becomes a variable when it gets a name."""

    shape: tuple[int, ...] | None = None
    dtype: np.dtype | None = None
    is_array: bool = False
    lod_level: int = 0
    items: list[Value] | None = None
    name: str = ""
    used: bool = False
    # Overwritten from a region below its own, so nothing may be assumed about what it holds.
    mutable: bool = False
    # The numbers of a small constant, flat.
    known: list[Any] | None = None
    # The scalars that this vector was stacked from.
    stacked: list[Value] | None = None

    @property
    def constant(self) -> list[Any] | None:
        return None if self.mutable else self.known

    @property
    def dims(self) -> tuple[int, ...]:
        if self.shape is None:
            raise Error("the rank of a value is unknown")
        return self.shape

    @property
    def is_float(self) -> bool:
        return self.dtype is None or self.dtype.kind in "fc"

    @property
    def tensors(self) -> list[Value]:
        return [self] if self.items is None else self.items

    def like(self, shape: tuple[int, ...] | None = None, dtype: Any = None) -> Value:
        """A new value of this one's type, but for what is given."""
        shape = self.shape if shape is None else shape
        return Value(shape, self.dtype if dtype is None else np.dtype(dtype), self.is_array, self.lod_level)


@dataclass(slots=True)
class Node:
    """An operation. An absent operand is None. In-place variants have the ordinary operation's name."""

    type: str
    operands: list[Value | None]
    results: list[Value]
    attrs: dict[str, Any]
    regions: list[Region] = field(default_factory=list)
    # A variable of an enclosing region, or a weight, that takes the first result.
    overwrites: Value | None = None
    on_onednn: bool = False

    def optional(self, index: int) -> Value | None:
        return self.operands[index] if index < len(self.operands) else None

    def __getitem__(self, index: int) -> Value:
        if (operand := self.optional(index)) is None:
            raise Error(f"operand {index} is missing")
        return operand

    @property
    def out(self) -> Value:
        return self.results[0]


@dataclass(slots=True)
class Region:
    """The whole program, a branch or a loop body."""

    args: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    yields: list[Value | None] = field(default_factory=list)
