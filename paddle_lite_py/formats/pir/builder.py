"""Collect operators and variables into blocks, naming values as they are first written."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...framework import BlockDesc, Error, OpDesc, ProgramDesc, VarDesc
from ...framework.dtypes import code_of
from ...framework.errors import FAULTS, describe
from ...framework.onednn import fusing_attribute
from ..literals import converted, fill_attrs
from .graph import Node, Region, Value
from .operands import conform

Slots = Mapping[str, Value | Sequence[Value] | None]
Translation = Callable[["Builder", Node], Any]

# The largest constant that may serve as an attribute: far more than any list of axes or sections.
MAX_CONSTANT_SIZE = 1024
# These make the operands that turn into attributes, and are dropped once nothing reads them.
_OPERAND_MAKERS = frozenset({"fill_constant", "assign_value", "stack", "cast"})


def dtype_code(value: Value) -> int:
    if value.dtype is None:
        raise Error("a value's data type is not supported (float8 is not)")
    return code_of(value.dtype)


def _fusion_attrs(node: Node) -> dict[str, Any]:
    """What a translation must not drop, so that the program is refused when it is about to run."""
    name = fusing_attribute(node.type, node.attrs) if node.on_onednn else None
    return {"use_mkldnn": True, name: node.attrs[name]} if name else {}


class Builder:
    def __init__(self, translation_of: Callable[[str], Translation], reserved_names: set[str], version: int) -> None:
        self.version = version
        self.program = ProgramDesc([BlockDesc()])
        self.block = self.program.blocks[0]
        self.feed_count = 0
        self._translation_of = translation_of
        self._reserved = reserved_names
        self._declared: dict[str, VarDesc] = {}
        self._dims_are_doubtful = False

    def translate(self, region: Region) -> None:
        for node in region.nodes:
            try:
                fusion = _fusion_attrs(node)
                conform(node, self.version)
                self._translation_of(node.type)(self, node)
                if fusion:
                    self.block.ops[-1].attrs.update(fusion)
                if node.overwrites:
                    self.op("assign", {"X": node.out}, node.overwrites)
            except FAULTS as error:
                raise Error(f"operation {node.type}: {describe(error)}") from None

    def finish(self) -> ProgramDesc:
        self._drop_unread()
        return self.program

    @contextmanager
    def sub_block(self) -> Iterator[BlockDesc]:
        parent = self.block
        self.block = BlockDesc(len(self.program.blocks), parent.idx)
        self.program.blocks.append(self.block)
        yield self.block
        self._drop_unread()
        self.block = parent

    def doubt_dims(self) -> None:
        """Declare only ranks from here on. Paddle infers a loop's shapes from its first round alone."""
        self._dims_are_doubtful = True

    def is_declared(self, name: str) -> bool:
        return name in self._declared

    def new_variable(self, hint: str, **fields: Any) -> str:
        name = f"{hint}_{len(self._declared)}.tmp"
        while name in self._reserved:
            name += "_"
        self.add_variable(VarDesc(name, **fields))
        return name

    def add_variable(self, var: VarDesc) -> None:
        self._declared[var.name] = var
        (self.program.blocks[0] if var.persistable else self.block).vars.append(var)

    def declare(self, value: Value, hint: str) -> str:
        """The variable that holds `value`, which the current block declares if none has."""
        if value.name not in self._declared:
            shape = value.shape
            if self._dims_are_doubtful and shape:
                shape = (-1,) * len(shape)
            kind = "lod_tensor_array" if value.is_array else "lod_tensor"
            fields: dict[str, Any] = {"shape": shape, "dtype": value.dtype, "lod_level": value.lod_level, "kind": kind}
            if value.name:
                self.add_variable(VarDesc(value.name, **fields))
            else:
                value.name = self.new_variable(hint, **fields)
        return value.name

    def emit(self, op_type: str, inputs: Slots, outputs: Slots, attrs: dict[str, Any]) -> OpDesc:
        op = OpDesc(op_type, attrs=attrs)
        for slot, values in _filled(inputs):
            op.inputs[slot] = [value.name for value in values]
            if not all(name in self._declared for name in op.inputs[slot]):
                raise Error(f"the operand for {slot} is a result that inference does not compute")
        for slot, values in _filled(outputs):
            op.outputs[slot] = [self.declare(value, op_type) for value in values]
        self.block.ops.append(op)
        return op

    def op(self, op_type: str, inputs: Slots, out: Value, slot: str = "Out", /, **attrs: Any) -> Value:
        """Emit an operator with one output, and return that."""
        self.emit(op_type, inputs, {slot: out}, attrs)
        return out

    def unary(self, op_type: str, x: Value, out: Value | None = None, /, **attrs: Any) -> Value:
        return self.op(op_type, {"X": x}, out or x.like(), **attrs)

    def binary(self, op_type: str, x: Value, y: Value, out: Value) -> Value:
        return self.op(op_type, {"X": x, "Y": y}, out, axis=-1)

    def scale(self, x: Value, scale: float, bias: float = 0.0, out: Value | None = None) -> Value:
        return self.unary("scale", x, out, scale=float(scale), bias=float(bias), bias_after_scale=True)

    def cast(self, x: Value, out: Value) -> Value:
        if x.constant is not None and x.dtype is not None and out.dtype is not None:
            out.known = converted(np.array(x.constant, x.dtype), out.dtype)
        return self.op("cast", {"X": x}, out, in_dtype=dtype_code(x), out_dtype=dtype_code(out))

    def as_dtype(self, x: Value, dtype: Any) -> Value:
        return x if x.dtype == dtype else self.cast(x, x.like(dtype=dtype))

    def fill(self, number: Any, out: Value) -> Value:
        """A constant of `out`'s type, with `number` everywhere."""
        code, shape = dtype_code(out), out.dims
        (exact,) = converted([number], out.dtype)
        if 0 <= math.prod(shape) <= MAX_CONSTANT_SIZE:
            out.known = [exact] * math.prod(shape)
        return self.op("fill_constant", {}, out, shape=list(shape), dtype=code, **fill_attrs(exact))

    def _drop_unread(self) -> None:
        """Remove the current block's operand makers whose results became attributes."""
        unneeded = {var.name for var in self.block.vars if not var.persistable}
        kept, dropped = [], set()
        for op in reversed(self.block.ops):
            if op.type in _OPERAND_MAKERS and unneeded.issuperset(op.output_names):
                dropped.update(op.output_names)
            else:
                kept.append(op)
                unneeded.difference_update(op.input_names, op.output_names)
        self.block.ops = kept[::-1]
        self.block.vars = [var for var in self.block.vars if var.name not in dropped]


def _filled(slots: Slots) -> Iterator[tuple[str, Sequence[Value]]]:
    for slot, given in slots.items():
        if values := given.tensors if isinstance(given, Value) else given:
            yield slot, values
