"""The form of a table entry: how an operation's operands, attributes and results map to an operator's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...framework import Error
from .builder import MAX_CONSTANT_SIZE, Builder
from .graph import Node, Value

Inputs = dict[str, Value | list[Value] | None]


@dataclass(frozen=True)
class Number:
    """An operand that is attribute `attr` when constant, and else fills `slot`, cast to `dtype` if one is given."""

    attr: str
    slot: str = ""
    dtype: str = ""
    convert: Callable[[Any], Any] = int

    def bind(self, builder: Builder, value: Value, inputs: Inputs, attrs: dict[str, Any]) -> None:
        if value.constant is not None and len(value.constant) == 1:
            attrs[self.attr] = self.convert(value.constant[0])
        else:
            inputs[self.slot or f"@{self.attr}"] = builder.as_dtype(value, self.dtype) if self.dtype else value


@dataclass(frozen=True)
class Ints:
    """An operand that is attribute `attr` when constant, and else fills `slot` as one tensor or `list_slot` as many."""

    attr: str
    slot: str = ""
    list_slot: str = ""
    dtype: str = ""

    def bind(self, builder: Builder, value: Value, inputs: Inputs, attrs: dict[str, Any]) -> None:
        if (numbers := constant_ints(value)) is not None:
            attrs[self.attr] = numbers
            return
        slot, list_slot = (self.slot, self.list_slot) if self.slot or self.list_slot else self._attr_slots()
        if list_slot and (value.items or _stacked_from(value) or not slot):
            inputs[list_slot] = [self._typed(builder, part) for part in scalars_of(builder, value)]
        else:
            inputs[slot] = self._typed(builder, _concatenated(builder, value.items) if value.items else value)

    def _attr_slots(self) -> tuple[str, str]:
        return f"@{self.attr}", f"@{self.attr}[]"

    def _typed(self, builder: Builder, value: Value) -> Value:
        return builder.as_dtype(value, self.dtype) if self.dtype else value


def constant_ints(value: Value) -> list[int] | None:
    constants = [each.constant for each in _stacked_from(value) or value.tensors]
    return None if None in constants else [int(number) for numbers in constants for number in numbers or ()]


def each_constant(value: Value) -> list[int | None]:
    """A list of integers, with None for each that comes at run time. It is empty if they come as one tensor."""
    parts = value.items or _stacked_from(value)
    if parts is None:
        return [int(number) for number in value.constant or ()]
    return [int(part.constant[0]) if part.constant else None for part in parts]


def scalars_of(builder: Builder, value: Value) -> list[Value]:
    """A list of integers, as a value for each."""
    return value.items or _stacked_from(value) or _unstacked(builder, value)


def _stacked_from(value: Value) -> list[Value] | None:
    unchanged = value.stacked and not any(each.mutable for each in (value, *value.stacked))
    return value.stacked if unchanged else None


def _unstacked(builder: Builder, value: Value) -> list[Value]:
    if value.dims in ((), (1,)):
        return [value]
    if not 0 < value.dims[0] <= MAX_CONSTANT_SIZE:
        raise Error(f"a list of integers has shape {list(value.dims)}")
    parts = [value.like(()) for _ in range(value.dims[0])]
    builder.emit("unstack", {"X": value}, {"Y": parts}, {"axis": 0, "num": len(parts)})
    return parts


def _concatenated(builder: Builder, parts: list[Value]) -> Value:
    vectors = [builder.unary("reshape2", builder.as_dtype(p, "int64"), p.like((1,), "int64"), shape=[1]) for p in parts]
    return builder.op("concat", {"X": vectors}, vectors[0].like((len(parts),)), axis=0)


class Rule:
    """One operation as one operator.

    Each operand is a slot name, several of them in one string, or a Number or an Ints; `out` names the results' slots.
    A slot of `_` is left out, as is an output slot ending in `?` whose value nothing reads. `Slot:dtype` casts.
    Attributes keep their names but for `rename` ("old=new ..."; no new name drops it). `adds` are attributes that
    the operator gains. `newer` gives, for attributes that 2.6 lacks, the value at which they mean nothing and go.
    """

    def __init__(
        self,
        op_type: str,
        *operands: str | Number | Ints,
        out: str = "Out",
        rename: str = "",
        newer: dict[str, Any] | None = None,
        **adds: Any,
    ) -> None:
        self._type = op_type
        self._operands = [part for each in operands for part in (each.split() if isinstance(each, str) else [each])]
        self._outputs = out.split()
        self._renames = dict(pair.split("=") for pair in rename.split())
        self._newer = newer or {}
        self._adds = adds

    def __call__(self, builder: Builder, node: Node) -> None:
        self.apply(builder, node)

    def apply(self, builder: Builder, node: Node, **extra: Any) -> dict[str, Any]:
        """Emit the operator, with `extra` attributes, and return all its attributes."""
        attrs = {
            self._renames.get(name, name): value
            for name, value in node.attrs.items()
            if self._renames.get(name, name) and (name not in self._newer or value != self._newer[name])
        }
        inputs: Inputs = {}
        for operand, value in zip(self._operands, node.operands, strict=True):
            if value is None or operand == "_":
                continue
            if isinstance(operand, str):
                slot, _, dtype = operand.partition(":")
                inputs[slot] = [builder.as_dtype(each, dtype) for each in value.tensors] if dtype else value
            else:
                operand.bind(builder, value, inputs, attrs)
        outputs = {
            slot.rstrip("?"): result
            for slot, result in zip(self._outputs, node.results, strict=False)
            if slot != "_" and (result.used or not slot.endswith("?"))
        }
        return builder.emit(self._type, inputs, outputs, attrs | self._adds | extra).attrs
