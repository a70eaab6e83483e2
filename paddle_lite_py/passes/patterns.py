"""Questions that several rules ask of an operator."""

from typing import Any, NamedTuple

from .._native.wiring import edited
from ..framework import OpDesc
from ..graph.graph import Graph
from ..graph.regions import result_of

CONVS = ("conv2d", "depthwise_conv2d")
TRANSPOSED_CONVS = ("conv2d_transpose", "depthwise_conv2d_transpose")
MATMULS = ("matmul", "matmul_v2", "bmm")
TRANSPOSES = ("transpose2", "transpose")
RESHAPES = ("reshape2", "reshape", "unsqueeze2", "unsqueeze", "flatten_contiguous_range")
NEAREST = ("nearest_interp", "nearest_interp_v2")
INTERPOLATIONS = (*NEAREST, "bilinear_interp", "bilinear_interp_v2", "bicubic_interp", "bicubic_interp_v2")
ARITHMETIC = tuple(f"elementwise_{name}" for name in ("add", "sub", "mul", "div", "max", "min"))

# A shape whose sizes are numbers or symbols. Two are equal only if they are certain to be.
Sizes = tuple[Any, ...]


def only_input(op: OpDesc, slot: str = "X") -> str | None:
    """The variable in `slot`, if the operator reads nothing else, so that all its settings are attributes."""
    names = op.input_names
    return names[0] if len(names) == 1 and op.input(slot) else None


def unary(op_type: str, source: str, result: str, **attrs: Any) -> OpDesc:
    return OpDesc(op_type, {"X": [source]}, {"Out": [result]}, attrs)


def append_operator(graph: Graph, added: list[OpDesc], op_type: str, inputs: dict[str, list[str]], **attrs: Any) -> str:
    """Puts an operator into `added`, and returns the new name of its result."""
    result = graph.new_variable(next(iter(inputs.values()))[0])
    added.append(OpDesc(op_type, inputs, {"Out": [result]}, attrs))
    return result


def fits_within(shape: Sizes | None, larger: Sizes) -> bool:
    """Whether broadcasting the two is certain to give `larger`."""
    if shape is None or len(shape) > len(larger):
        return False
    return all(size == 1 or size == other for size, other in zip(shape[::-1], larger[::-1], strict=False))


def uniform_value(graph: Graph, name: str) -> float | None:
    """The number that fills a tensor, if that is known beforehand."""
    constant, op = graph.constant(name), graph.producer(name, "fill_constant", "fill_any_like")
    if constant is not None:
        return float(constant.item()) if constant.size == 1 and constant.dtype.kind in "fiub" else None
    if op is None or op.input("ValueTensor") or op.input("@value"):
        return None
    value = float(op.attrs.get("str_value") or op.attrs.get("value", 0.0))
    if graph.type(name).dtype == bool:
        return float(bool(value))
    return value if graph.is_float32(name) else None


def redirected(op: OpDesc, result: str) -> OpDesc:
    """A copy of `op` that writes only its main output, under another name."""
    main_output = [result_of(op)]
    return edited(op, {slot: [result] for slot, names in op.outputs.items() if names == main_output})


def permutation(op: OpDesc | None) -> list[int] | None:
    """The axes of a transpose, counted from the front, if an attribute gives them."""
    given = None if op is None or op.type not in TRANSPOSES else op.attrs.get("axis")
    if not isinstance(given, list | tuple):
        return None
    axes = [axis + len(given) if axis < 0 else axis for axis in given]
    return axes if sorted(axes) == list(range(len(axes))) else None


def operand_orders(op: OpDesc) -> tuple[tuple[str, str], tuple[str, str]]:
    x, y = op.input("X")[0], op.input("Y")[0]
    return (x, y), (y, x)


def is_nchw(op: OpDesc) -> bool:
    return op.attrs.get("data_format", op.attrs.get("data_layout", "NCHW")) in ("NCHW", "AnyLayout")


def is_global_pool(op: OpDesc) -> bool:
    adaptive = op.attrs.get("adaptive", False) and op.attrs.get("ksize") == [1, 1]
    return op.type == "pool2d" and (adaptive or op.attrs.get("global_pooling", False))


def is_pointwise(graph: Graph, op: OpDesc) -> bool:
    """Whether a convolution only mixes the channels of each pixel, by constant weights."""
    weights = graph.constant_input(op, "Filter")
    return (
        weights is not None
        and weights.shape[2:] == (1, 1)
        and op.attrs.get("groups", 1) == 1
        and op.attrs.get("strides", [1, 1]) == [1, 1]
        and not any(op.attrs.get("paddings", ()))
    )


def matmul_transposes(op: OpDesc) -> tuple[bool, bool]:
    attrs = op.attrs
    return bool(attrs.get("trans_x") or attrs.get("transpose_X")), bool(
        attrs.get("trans_y") or attrs.get("transpose_Y")
    )


class Scaled(NamedTuple):
    """factor * source + shift"""

    source: str
    factor: float = 1.0
    shift: float = 0.0


def as_scaled(op: OpDesc | None) -> Scaled | None:
    source = only_input(op) if op is not None and op.type == "scale" else None
    if op is None or source is None:
        return None
    factor, shift = op.attrs.get("scale", 1.0), op.attrs.get("bias", 0.0)
    return Scaled(source, factor, shift if op.attrs.get("bias_after_scale", True) else shift * factor)


def through_scale(graph: Graph, name: str) -> Scaled:
    """`name` in terms of the input of the scale operator that made it, or of itself."""
    return as_scaled(graph.producer(name, "scale")) or Scaled(name)
