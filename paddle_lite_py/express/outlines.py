"""The shape and dtype of an expression, from the rules of its operators."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._native.typed import UNKNOWN, TensorType
from ..framework import Error, LoDTensor
from ..graph.inference import ProgramTypes, declared_type
from .graph import Constant, Input, Node, Operation, Port, evaluate


@dataclass(frozen=True)
class _Sketch:
    """A result's type, and if that has no shape, the reason."""

    type: TensorType
    error: Error | None = None
    faulty: bool = False


@dataclass(frozen=True)
class Outline:
    """A dimension of -1 is not yet known. Without a shape, `error` says why, and `faulty` that no data could help."""

    shape: tuple[int, ...] | None = None
    dtype: np.dtype | None = None
    lod_level: int = 0
    error: Error | None = None
    faulty: bool = False


def outline_of(port: Port, *, as_written: bool) -> Outline:
    """For the inputs as they were declared, or with `as_written`, as they now are."""

    def step(node: Node, arguments: list[_Sketch]) -> list[_Sketch]:
        if isinstance(node, Operation):
            return _infer(node, arguments)
        assert isinstance(node, Input | Constant)
        if isinstance(node, Input) and (node.value is None or not as_written):
            return [_Sketch(declared_type(node.declared, trusts_sizes=True))]
        assert isinstance(node.value, LoDTensor)
        return [_Sketch(TensorType.of(node.value))]

    sketch: _Sketch = evaluate(port, ("type", as_written), step)
    return Outline(sketch.type.dims, sketch.type.dtype, sketch.type.lod_level, sketch.error, sketch.faulty)


def _infer(node: Operation, arguments: list[_Sketch]) -> list[_Sketch]:
    fragment = node.fragment
    for argument in arguments:
        if argument.faulty:
            return [argument] * len(fragment.outputs)
    inputs = {name: argument.type for name, argument in zip(fragment.inputs, arguments, strict=True)}
    types = ProgramTypes(fragment.desc, fragment.weights, inputs)
    for op in fragment.ops:
        if error := types.of(op).error:
            return [_Sketch(TensorType(), error, faulty=True)] * len(fragment.outputs)
    reason = next((argument.error for argument in arguments if argument.error), None) or _needs_data(node, types)
    results = [_or_declared(node, name, types.final(name)) for name in fragment.outputs]
    return [_Sketch(result, reason if result.shape is None else None) for result in results]


def _needs_data(node: Operation, types: ProgramTypes) -> Error:
    for op in node.fragment.ops:
        if any(
            result.shape is None for name, result in types.of(op).results.items() if name not in op.output("XShape")
        ):
            return Error(f"only running operator {op.type} tells its shapes")
    return Error("nothing sets this output")


def _or_declared(node: Operation, name: str, inferred: TensorType) -> TensorType:
    """Where the rules say nothing, what a model declares for an output still gives its rank."""
    var = node.fragment.desc.blocks[0].find_var(name)
    if inferred.shape is not None or var is None or var.shape is None:
        return inferred
    return TensorType([UNKNOWN] * len(var.shape), inferred.dtype or var.dtype, var.lod_level)
