"""A folded program as layers, and the operators between them that can work on int8 images."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from .._native.activation import ACTIVATION_TYPES
from .._native.typed import TensorType
from ..framework import OpDesc, Program, dataflow
from ..framework.access import array_in
from ..framework.descs import RUN_ONCE
from ..graph.inference import ProgramTypes
from ..graph.regions import result_of
from ..passes.patterns import CONVS, NEAREST, TRANSPOSED_CONVS, is_nchw, only_input, operand_orders
from .layers import Layer

_WINDOWED = ("pool2d", *NEAREST, "bilinear_interp", "bilinear_interp_v2")
_IMAGE_RANK = 4


@dataclass(eq=False)
class Carrier:
    """An operator whose result is scaled channel by channel when its `operands` are."""

    op: OpDesc
    operands: list[str]

    @property
    def result(self) -> str:
        return result_of(self.op)

    @property
    def gate(self) -> str | None:
        """What it multiplies each channel by, if that is what it does. A gate can change the factors at no cost."""
        others = [name for name in self.op.input_names if name not in self.operands]
        return others[0] if self.op.type == "elementwise_mul" else None

    @property
    def only_selects(self) -> bool:
        """Whether each value of the result is one of the operands'."""
        return self.op.type in ("concat", *NEAREST) or self.op.attrs.get("pooling_type") == "max"


class Network:
    def __init__(self, program: Program) -> None:
        self.program, desc = program, program.origin_program
        self._constants = dataflow.constant_names(desc)
        self._writers: dict[str, list[OpDesc]] = defaultdict(list)
        self._readers: dict[str, list[OpDesc]] = defaultdict(list)
        self._types: dict[str, TensorType] = {}
        self._homes = {id(op): block.idx for block in desc.blocks for op in block.ops}
        self._stored = {var.name for block in desc.blocks for var in block.vars if var.persistable}
        self.operators = list(self._in_running_order(0))
        types = ProgramTypes(desc, program.scope)
        for op in self.operators:
            self._types.update(types.of(op).results)
            for name in dataflow.own_writes(op):
                self._writers[name].append(op)
            for name in dict.fromkeys(op.input_names):
                self._readers[name].append(op)
        weighted = [op for op in self.operators if op.type in (*CONVS, *TRANSPOSED_CONVS, "fc")]
        found = [self._as_layer(op) for op in weighted if not op.attrs.get(RUN_ONCE) and not types.of(op).error]
        self.layers = [layer for layer in found if layer is not None]
        self._layers = {id(layer.op): layer for layer in self.layers}

    def _in_running_order(self, index: int) -> Iterator[OpDesc]:
        for op in self.program.origin_program.blocks[index].ops:
            for inner in dataflow.sub_blocks(op):
                yield from self._in_running_order(inner)
            yield op

    def _as_layer(self, op: OpDesc) -> Layer | None:
        return Layer.of(op, self.constant, self.type(op.input("Input")[0]).rank)

    def constant(self, name: str) -> np.ndarray | None:
        return array_in(self.program.scope.find_var(name)) if name in self._constants else None

    def type(self, name: str) -> TensorType:
        return self._types.get(name) or TensorType()

    def producer(self, name: str) -> OpDesc:
        """Of a plain value."""
        return self._writers[name][0]

    def readers(self, name: str) -> list[OpDesc]:
        """Those of its values, and not just of its shape."""
        return [op for op in self._readers[name] if op.type != "shape"]

    def layer(self, op: OpDesc) -> Layer | None:
        return self._layers.get(id(op))

    def is_plain(self, name: str) -> bool:
        """Whether it is a float32 value that is written once, and read in the block that writes it."""
        writers = self._writers[name]
        if len(writers) != 1 or name in self._stored or self.type(name).dtype != np.float32:
            return False
        home = self._homes[id(writers[0])]
        return not dataflow.sub_blocks(writers[0]) and all(self._homes[id(op)] == home for op in self._readers[name])

    def candidates(self) -> list[Layer]:
        """The layers that can run in int8."""
        return [layer for layer in self.layers if layer.has_int8_kernel and self.is_plain(layer.source)]

    def channels(self, name: str, axis: int) -> int | None:
        dims = self.type(name).dims
        return dims[axis] if dims and len(dims) == _IMAGE_RANK and dims[axis] > 0 else None

    def is_one_pixel(self, name: str, axis: int) -> bool:
        dims = self.type(name).dims or ()
        return (dims[2:] if axis == 1 else dims[1:3]) == (1, 1)

    def carrier(self, op: OpDesc, axis: int) -> Carrier | None:
        """For images whose channels are on `axis`."""
        operands = self._carried(op, axis)
        values = [*operands, result_of(op)]
        if operands and all(self.is_plain(name) and self.channels(name, axis) for name in values):
            return Carrier(op, operands)
        return None

    def _carried(self, op: OpDesc, axis: int) -> list[str]:
        if op.type in ("relu", "leaky_relu") or (op.type == "scale" and only_input(op) and not op.attrs.get("bias")):
            return op.input("X")
        if op.type in _WINDOWED and is_nchw(op) == (axis == 1):
            return op.input("X")
        if op.type == "concat" and op.input_names == op.input("X"):
            return op.input("X") if op.attrs.get("axis", 0) % _IMAGE_RANK == axis % _IMAGE_RANK else []
        if op.type not in ("elementwise_add", "elementwise_mul"):
            return []
        for image, other in operand_orders(op):
            if self.channels(image, axis) != self.channels(other, axis):
                break
            if op.type == "elementwise_add":
                return [image, other]
            if self.is_one_pixel(other, axis) and not self.is_one_pixel(image, axis):
                return [image]
        return []

    def is_from_epilogue(self, name: str, layers: Collection[Layer]) -> bool:
        """Whether one of these layers gives the value, with at most a sum, an activation and a scale after it."""
        op = self.producer(name)
        for stage in (("scale",), ACTIVATION_TYPES, ("elementwise_add",)):
            if op.type in stage:
                inner = [each for each in op.input_names if self.is_plain(each) and len(self.readers(each)) == 1]
                if not inner:
                    return False
                op = self.producer(max(inner, key=lambda each: self.layer(self.producer(each)) in layers))
        return self.layer(op) in layers
