"""Operators that come down to a strided loop: activations, arithmetic, views, joins and splits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._native.activation import Unary
from ..._native.elementwise import AffineChannel, Binary, Sum
from ..._native.joining import Partition
from ..._native.slicing import LookupTableV2, Roll, StridedView
from ...framework import Error
from ..plan import Plan, Tensor
from .registry import IDENTITY, Loop, Operands, Struct, Unsupported, ceil_div, extents, lowers, packed_activation

# As in movement.cl, where the kinds before _FIRST are those of a Binary operator.
_ADD, _FIRST, _MULTIPLY_ADD = 0, 7, 8
Strided = tuple[Tensor, Sequence[int]]


def strided_map(
    plan: Plan,
    dims: Sequence[int],
    out: Strided,
    x: Strided,
    y: Strided | None = None,
    z: Tensor | None = None,
    kind: int = _FIRST,
    function: tuple[float, ...] = IDENTITY,
) -> None:
    """out = function(x `kind` y), where each operand comes with its stride along each of `dims`."""
    axes: list[list[int]] = []
    for axis in reversed(list(zip(dims, out[1], x[1], (y or x)[1], strict=True))):
        if axis[0] == 1:
            continue
        if axes and all(stride == axes[-1][0] * inner for stride, inner in zip(axis[1:], axes[-1][1:], strict=True)):
            axes[-1][0] *= axis[0]
        else:
            axes.append(list(axis))
    if not axes or axes[0][1] != 1:
        axes.insert(0, [1, 1, 1, 1])
    if len(axes) > 9:
        raise Unsupported
    sizes, out_strides, x_strides, y_strides = zip(*axes, strict=True)

    def along(tensor: Tensor, strides: Sequence[int]) -> Tensor:
        """With the shape and pitch that decide its alignment in this loop."""
        return Tensor(tensor.storage, sizes[:1], tensor.at, math.gcd(*strides[1:]), tensor.item_size)

    count = ceil_div(sizes[0], 4) * math.prod(sizes[1:])
    plan.launch(
        "map",
        count,
        x=along(x[0], x_strides),
        y=y and along(y[0], y_strides),
        z=z and along(z, y_strides),
        out=along(out[0], out_strides),
        kind=kind,
        rank=len(axes),
        count=count,
        dims=sizes,
        x_strides=x_strides,
        y_strides=y_strides,
        out_strides=out_strides,
        activation=function,
    )


def _own(tensor: Tensor) -> Strided:
    return tensor, tensor.strides()


def _broadcast(tensor: Tensor, shape: tuple[int, ...]) -> Strided:
    return tensor, [0 if dim == 1 else step for dim, step in zip(shape, tensor.reshaped(*shape).strides(), strict=True)]


def transpose(plan: Plan, x: Tensor, axes: Sequence[int], out: Tensor) -> None:
    strides = x.strides()
    strided_map(plan, out.shape, _own(out), (x, [strides[axis] for axis in axes]))


@lowers(Unary)
def _unary(plan: Plan, operator: Any, inputs: Operands, outputs: Operands, **activation: Any) -> None:
    x, function = inputs["X"], packed_activation(**activation)
    strided_map(plan, x.shape, _own(outputs["Out"].reshaped(*x.shape)), _own(x), function=function)


@lowers(Binary)
def _binary(
    plan: Plan,
    operator: Any,
    inputs: Operands,
    outputs: Operands,
    *,
    kind: int,
    x_shape: Struct,
    y_shape: Struct,
    activation: Struct,
) -> None:
    if not _ADD <= kind < _FIRST:
        raise Unsupported
    out = outputs["Out"] if extents(**x_shape) else outputs["Out"].reshaped()
    x = _broadcast(inputs["X"], extents(**x_shape))
    y = _broadcast(inputs[operator.data_slots[1]], extents(**y_shape))
    strided_map(plan, out.shape, _own(out), x, y, kind=kind, function=packed_activation(**activation))


@lowers(Sum)
def _sum(plan: Plan, operator: Any, inputs: Operands, outputs: Operands) -> None:
    total, *terms = (term for term in inputs.all("X") if term.size)
    out = outputs["Out"].reshaped(*total.shape)
    for term in terms:
        strided_map(plan, out.shape, _own(out), _own(total), _own(term), kind=_ADD)
        total = out


@lowers(AffineChannel)
def _affine(plan: Plan, operator: Any, inputs: Operands, outputs: Operands, *, axis: int, activation: Struct) -> None:
    context, x = plan.context, inputs["X"]

    def sent(values: np.ndarray) -> Tensor:
        if values.size != x.shape[axis]:
            raise Unsupported
        # They depend on attributes as well as on weights, so they are known by their bytes.
        buffer = context.weights(operator, values.tobytes(), operator.weight_slots, lambda: context.stored(values))
        return plan.fixed(buffer, values.size)

    factors, shifts = map(sent, operator.float_coefficients())
    strides = [int(each == axis) for each in range(len(x.shape))]
    out, function = _own(outputs[operator.output_slot]), packed_activation(**activation)
    strided_map(plan, x.shape, out, _own(x), (factors, strides), shifts, _MULTIPLY_ADD, function)


def _copy(plan: Plan, x: Tensor, out: Tensor, *, loop: Struct, source: int, target: int) -> None:
    rank, dims, strides = Loop(**loop)
    written = out._replace(at=out.at + target), strides[0][:rank]
    read = x._replace(at=x.at + source), strides[1][:rank]
    strided_map(plan, dims[:rank], written, read)


@lowers(StridedView)
def _view(plan: Plan, operator: Any, inputs: Operands, outputs: Operands, *, loop: Struct, offset: int) -> None:
    _copy(plan, inputs.dense(operator.data_slots[0]), outputs.dense("Out"), loop=loop, source=offset, target=0)


@lowers(Roll)
def _roll(plan: Plan, operator: Any, inputs: Operands, outputs: Operands, *, structs: list[Struct]) -> None:
    for block in structs:
        _copy(plan, inputs.dense("X"), outputs.dense("Out"), **block)


@lowers(Partition)
def _partition(plan: Plan, operator: Any, inputs: Operands, outputs: Operands, *, rows: int, gathers: bool) -> None:
    given, made = inputs.all("X"), outputs.all("Out") or outputs.all("Y")
    whole, parts = (made[0], given) if gathers else (given[0], made)
    whole, start = whole.reshaped(rows, whole.size // rows), 0
    for part in (part.reshaped(rows, part.size // rows) for part in parts if part.size):
        inside = whole.narrowed(part.columns, start)
        # A part that the plan has put inside the whole needs no copy.
        if (part.storage, part.at) != (inside.storage, inside.at):
            source, target = (part, inside) if gathers else (inside, part)
            strided_map(plan, part.shape, _own(target), _own(source))
        start += part.columns


@lowers(LookupTableV2)
def _lookup(plan: Plan, operator: Any, inputs: Operands, outputs: Operands, *, padding: int) -> None:
    ids, table = inputs["Ids"], inputs["W"]
    items = ids.size * ceil_div(table.columns, 4)
    if abs(padding) >= 1 << 31:
        raise Unsupported
    plan.launch(
        "lookup", items, ids=ids, table=table, y=outputs["Out"], count=ids.size, width=table.columns, padding=padding
    )


def check_ids(operator: Any, ids: np.ndarray, rows: int) -> None:
    padding = operator.parameters["padding"]
    outside = ids[((ids < 0) | (ids >= rows)) & ((ids != padding) | (ids == -1))]
    if outside.size:
        raise Error(
            f"operator {operator.type}(Ids={operator.inputs['Ids'][0]}): "
            f"id {outside[0]} is outside the table's {rows} rows"
        )
