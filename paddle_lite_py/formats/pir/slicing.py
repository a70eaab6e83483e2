"""Slices. Going backward, Paddle 3 reads bounds as Python does, while to 2.6 an end of -1 is "past the first"."""

from dataclasses import replace

from ..literals import converted
from .builder import Builder, Translation, dtype_code
from .graph import Node, Value
from .rules import Ints, Rule, constant_ints, scalars_of

_STARTS, _ENDS, _STRIDES = (
    Ints(name, f"{name.title()}Tensor", f"{name.title()}TensorList") for name in ("starts", "ends", "strides")
)
_STRIDED_SLICE = Rule("strided_slice", "Input", _STARTS, _ENDS, _STRIDES)
_LISTS = [Ints(name, list_slot=f"{name.title()}TensorList") for name in ("starts", "ends", "steps")]
_SET_NUMBERS, _SET_TENSOR = Rule("set_value", "Input", *_LISTS), Rule("set_value", "Input ValueTensor", *_LISTS)


def _strided_slice(builder: Builder, node: Node) -> None:
    """A backward slice is a forward one of the flipped tensor, in which position i has become -1 - i."""
    strides = constant_ints(node[3]) or []
    backward = [stride < 0 for stride in strides]
    if any(backward):
        axes = [axis for axis, flips in zip(node.attrs["axes"], backward, strict=True) if flips]
        flipped = builder.unary("flip", node[0], axis=axes)
        starts, ends = (_mirrored(builder, node[index], backward) for index in (1, 2))
        node = replace(node, operands=[flipped, starts, ends, _ints(builder, [abs(stride) for stride in strides])])
    # Strides that come at run time cannot be turned around here.
    _STRIDED_SLICE.apply(builder, node, **({} if strides else {"python_bounds": True}))


def _mirrored(builder: Builder, bounds: Value, backward: list[bool]) -> Value:
    if (numbers := constant_ints(bounds)) is not None:
        return _ints(builder, [~n if flips else n for n, flips in zip(numbers, backward, strict=True)])
    pairs = zip(scalars_of(builder, bounds), backward, strict=True)
    return Value(items=[builder.unary("bitwise_not", bound) if flips else bound for bound, flips in pairs])


def _ints(builder: Builder, numbers: list[int]) -> Value:
    return Value(items=[builder.fill(number, Value().like((), "int64")) for number in numbers])


def _set_value(builder: Builder, node: Node) -> None:
    if node.type == "set_value":
        values = converted(node.attrs["values"], node.out.dtype)
        attrs = _SET_NUMBERS.apply(builder, node, dtype=dtype_code(node.out), values=values)
    else:
        attrs = _SET_TENSOR.apply(builder, node, dtype=dtype_code(node.out))
    if {"starts", "ends", "steps"} <= attrs.keys():
        for index, (end, step) in enumerate(zip(attrs["ends"], attrs["steps"], strict=True)):
            if end == -1 and step < 0:
                attrs["starts"][index] = attrs["ends"][index] = 0


TRANSLATIONS: dict[str, Translation] = {
    "slice": Rule("slice", "Input", _STARTS, _ENDS),
    "strided_slice": _strided_slice,
    "set_value": _set_value,
    "set_value_with_tensor": _set_value,
}
