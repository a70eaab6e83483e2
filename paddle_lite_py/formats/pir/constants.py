"""Operations that make constants or lists of integers, whose values later operations may take as attributes."""

from ..literals import VALUES_ATTRS, converted, fill_attrs, listed_values
from .builder import MAX_CONSTANT_SIZE, Builder, Translation, dtype_code
from .graph import Node
from .rules import Inputs, Ints, Number, Rule

SHAPE = Ints("shape", "ShapeTensor", "ShapeTensorList")


def _full(builder: Builder, node: Node) -> None:
    # The placeholder for a loop variable that has no first value is declared with the type of the later ones.
    node.out.shape = tuple(node.attrs["shape"])
    builder.fill(node.attrs["value"] if node.type == "full" else int(node.type == "ones"), node.out)


def _listed_values(builder: Builder, node: Node) -> None:
    out = node.out if node.out.dtype in VALUES_ATTRS else node.out.like(dtype="float32")
    values = node.attrs["values" if node.type == "assign_value" else "value"]
    out.shape = node.out.shape = tuple(node.attrs.get("shape", out.dims))
    if len(values) <= MAX_CONSTANT_SIZE:
        out.known = converted(values, out.dtype)
    builder.op("assign_value", {}, out, shape=list(out.dims), dtype=dtype_code(out), **listed_values(values, out.dtype))
    if out is not node.out:
        builder.cast(out, node.out)


def _full_with_tensor(builder: Builder, node: Node) -> None:
    value, out = node[0], node.out
    inputs: Inputs = {}
    attrs = {"shape": [], "dtype": dtype_code(out)}
    SHAPE.bind(builder, node[1], inputs, attrs)
    if value.constant:
        attrs |= fill_attrs(converted(value.constant, out.dtype)[0])
    else:
        inputs["ValueTensor"] = builder.as_dtype(value, out.dtype)
    builder.emit("fill_constant", inputs, {"Out": out}, attrs)


def _fill_like(number: float) -> Translation:
    return lambda b, node: b.unary("fill_any_like", node[0], node.out, value=number, dtype=dtype_code(node.out))


def _stack(builder: Builder, node: Node) -> None:
    parts = node[0].tensors
    if all(part.shape == () for part in parts):
        node.out.stacked = parts
    builder.op("stack", {"X": parts}, node.out, "Y", axis=node.attrs["axis"])


_FULL_LIKE = Rule("fill_any_like", "X", Number("value", convert=float))

TRANSLATIONS: dict[str, Translation] = {
    **dict.fromkeys(("full", "zeros", "ones"), _full),
    "full_int_array": _listed_values,
    "assign_value": _listed_values,
    "full_with_tensor": _full_with_tensor,
    "full_like": lambda b, node: _FULL_LIKE.apply(b, node, dtype=dtype_code(node.out)),
    "fill": lambda b, node: _FULL_LIKE.apply(b, node, dtype=dtype_code(node.out)),
    "zeros_like": _fill_like(0.0),
    "empty_like": _fill_like(0.0),
    "ones_like": _fill_like(1.0),
    "cast": lambda b, node: b.cast(node[0], node.out),
    "stack": _stack,
}
