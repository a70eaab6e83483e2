"""Operators that come down to a strided loop: activations, arithmetic, views, joins and splits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...framework import Error
from ..plan import Plan, Tensor
from .registry import IDENTITY, Operands, Unsupported, activation, ceil_div, lowers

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


@lowers("activation.Unary")
def _unary(plan: Plan, operator: Any, inputs: Operands, outputs: Operands) -> None:
    x, function = inputs["X"], activation(operator.geometry())
    strided_map(plan, x.shape, _own(outputs["Out"].reshaped(*x.shape)), _own(x), function=function)


@lowers("elementwise.Binary")
def _binary(plan: Plan, operator: Any, inputs: Operands, outputs: Operands) -> None:
    kind, x_shape, y_shape, function = operator.geometry()
    out = outputs["Out"] if x_shape else outputs["Out"].reshaped()
    x, y = _broadcast(inputs["X"], x_shape), _broadcast(inputs[operator.data_slots[1]], y_shape)
    strided_map(plan, out.shape, _own(out), x, y, kind=kind, function=activation(function))


@lowers("elementwise.Sum")
def _sum(plan: Plan, operator: Any, inputs: Operands, outputs: Operands) -> None:
    total, *terms = (term for term in inputs.all("X") if term.size)
    out = outputs["Out"].reshaped(*total.shape)
    for term in terms:
        strided_map(plan, out.shape, _own(out), _own(total), _own(term), kind=_ADD)
        total = out


@lowers("elementwise.AffineChannel")
def _affine(plan: Plan, operator: Any, inputs: Operands, outputs: Operands) -> None:
    scale, shift, strides, function = operator.geometry()
    context, slots, x = plan.context, ("Scale", "Bias", "Mean", "Variance"), inputs["X"]
    tag = (operator.type, operator.attr("epsilon", None))
    factors = plan.fixed(context.weights(operator, (*tag, "scale"), slots, lambda: context.stored(scale)), scale.size)
    shifts = plan.fixed(context.weights(operator, (*tag, "shift"), slots, lambda: context.stored(shift)), shift.size)
    out = _own(outputs[operator.output_slot])
    strided_map(plan, x.shape, out, _own(x), (factors, strides), shifts, _MULTIPLY_ADD, activation(function))


@lowers("slicing.StridedView")
def _view(plan: Plan, operator: Any, inputs: Operands, outputs: Operands) -> None:
    dims, strides, offset = operator.geometry()
    x = inputs.dense(operator.data_slots[0])
    strided_map(plan, dims, _own(outputs.dense("Out").reshaped(*dims)), (x._replace(at=x.at + offset), strides))


@lowers("slicing.Roll")
def _roll(plan: Plan, operator: Any, inputs: Operands, outputs: Operands) -> None:
    x, out, (strides, blocks) = inputs.dense("X"), outputs.dense("Out"), operator.geometry()
    for dims, source, target in blocks:
        strided_map(plan, dims, (out._replace(at=out.at + target), strides), (x._replace(at=x.at + source), strides))


@lowers("joining.Partition")
def _partition(plan: Plan, operator: Any, inputs: Operands, outputs: Operands) -> None:
    rows, gathers = operator.geometry()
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


@lowers("slicing.LookupTableV2")
def _lookup(plan: Plan, operator: Any, inputs: Operands, outputs: Operands) -> None:
    ids, table = inputs["Ids"], inputs["W"]
    items, padding = ids.size * ceil_div(table.columns, 4), operator.attr("padding_idx", -1)
    if abs(padding) >= 1 << 31:
        raise Unsupported
    plan.launch(
        "lookup", items, ids=ids, table=table, y=outputs["Out"], count=ids.size, width=table.columns, padding=padding
    )


def check_ids(operator: Any, ids: np.ndarray, rows: int) -> None:
    padding = operator.attr("padding_idx", -1)
    outside = ids[((ids < 0) | (ids >= rows)) & ((ids != padding) | (ids == -1))]
    if outside.size:
        raise Error(
            f"operator {operator.type}(Ids={operator.inputs['Ids'][0]}): "
            f"id {outside[0]} is outside the table's {rows} rows"
        )
