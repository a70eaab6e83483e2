"""Slices. Going backward, Paddle 3 reads bounds as Python does, while to 2.6 an end of -1 is "past the first".

3.0.0b2 still had 2.6's meaning, and its files cannot be told from 3.0's. In Python's meaning such a slice is always
empty, which nobody asks for, so in those files a constant -1 is taken as the open end.
"""

from dataclasses import replace

from ..literals import converted
from .builder import Builder, Translation, dtype_code
from .graph import Node, Value
from .rules import Ints, Rule, constant_ints, each_constant, scalars_of

_STARTS, _ENDS, _STRIDES = (
    Ints(name, f"{name.title()}Tensor", f"{name.title()}TensorList") for name in ("starts", "ends", "strides")
)
_STRIDED_SLICE = Rule("strided_slice", "Input", _STARTS, _ENDS, _STRIDES)
_LISTS = [Ints(name, list_slot=f"{name.title()}TensorList") for name in ("starts", "ends", "steps")]
_SET_NUMBERS, _SET_TENSOR = Rule("set_value", "Input", *_LISTS), Rule("set_value", "Input ValueTensor", *_LISTS)

_LAST_VERSION_OF_BETAS = 1
_OPEN_END = -(2**31)


def _strided_slice(builder: Builder, node: Node) -> None:
    """A backward slice is a forward one of the flipped tensor, in which position i has become -1 - i."""
    strides = constant_ints(node[3]) or []
    backward = [stride < 0 for stride in strides]
    if any(backward):
        axes = [axis for axis, flips in zip(node.attrs["axes"], backward, strict=True) if flips]
        flipped = builder.unary("flip", node[0], axis=axes)
        ends = _with_open_ends(builder, node, backward) if builder.version <= _LAST_VERSION_OF_BETAS else node[2]
        starts, ends = (_mirrored(builder, bounds, backward) for bounds in (node[1], ends))
        node = replace(node, operands=[flipped, starts, ends, _ints(builder, [abs(stride) for stride in strides])])
    # Strides that come at run time cannot be turned around here.
    _STRIDED_SLICE.apply(builder, node, **({} if strides else {"python_bounds": True}))


def _with_open_ends(builder: Builder, node: Node, backward: list[bool]) -> Value:
    """The ends, as Python has them. A result that is declared empty shows that -1 had Python's meaning after all."""
    ends, declared = each_constant(node[2]), node.out.shape
    opened = [
        flips and end == -1 and not (declared and declared[axis] == 0)
        for axis, flips, end in zip(node.attrs["axes"], backward, ends, strict=False)
    ]
    if not any(opened):
        return node[2]
    given = scalars_of(builder, node[2] if None in ends else _ints(builder, constant_ints(node[2]) or []))
    pairs = zip(given, opened, strict=True)
    return Value(items=[builder.fill(_OPEN_END, end.like()) if is_open else end for end, is_open in pairs])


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
    # The operator itself has 2.6's meaning.
    if builder.version > _LAST_VERSION_OF_BETAS and {"starts", "ends", "steps"} <= attrs.keys():
        for index, (end, step) in enumerate(zip(attrs["ends"], attrs["steps"], strict=True)):
            if end == -1 and step < 0:
                attrs["starts"][index] = attrs["ends"][index] = 0


TRANSLATIONS: dict[str, Translation] = {
    "slice": Rule("slice", "Input", _STARTS, _ENDS),
    "strided_slice": _strided_slice,
    "set_value": _set_value,
    "set_value_with_tensor": _set_value,
}
