"""Squeeze-excite gates and feature pyramid sums on channels-last images, as operators that can run in a chain."""

from ..framework import OpDesc
from ..graph.graph import Graph
from ..graph.regions import result_of
from .epilogue import is_linear
from .patterns import CONVS, NEAREST, is_global_pool, is_nchw, is_pointwise, only_input, operand_orders, redirected
from .rules import Rule, rule

RULES: list[Rule] = []


def _is_image(graph: Graph, name: str) -> bool:
    shape = graph.shape(name)
    return shape is not None and len(shape) == 4 and shape[1:3] != (1, 1) and graph.is_float32(name)


@rule(RULES, "elementwise_mul")
def gate(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    for image, factors in operand_orders(op):
        shape, image_shape = graph.shape(factors) or (), graph.shape(image) or ()
        if not _is_image(graph, image) or shape[1:3] != (1, 1) or graph.constant(factors) is not None:
            continue
        if len(shape) == 4 and 1 not in (shape[3], image_shape[3]) and (shape[0] == 1) == (image_shape[0] == 1):
            return [OpDesc("blend", {"X": [image], "Gate": [factors]}, op.outputs)]
    return None


def _enlargement(graph: Graph, name: str) -> tuple[str, list[int]] | None:
    """(source, repeats) if `name` repeats the pixels of a smaller image."""
    resize = graph.sole_producer(name, *NEAREST)
    source = only_input(resize) if resize else None
    if resize is None or source is None or is_nchw(resize) or resize.attrs.get("align_corners", True):
        return None
    scale = resize.attrs.get("scale", [])
    scales = (scale if isinstance(scale, list) else [scale]) * 2
    # With other factors, Paddle's float32 positions could round differently.
    return (source, [int(s) for s in scales[:2]]) if scales and set(scales) <= {1, 2, 4, 8, 16} else None


def _is_rounded_convolution(graph: Graph, name: str) -> bool:
    rounding = graph.sole_producer(name, "round_to_levels")
    return rounding is not None and graph.sole_producer(rounding.input("X")[0], *CONVS) is not None


@rule(RULES, "elementwise_add")
def add_to_blend(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    for image, other in operand_orders(op):
        if image == other or not _is_image(graph, image) or not _is_image(graph, other):
            continue
        blend, enlarged = graph.sole_producer(image, "blend"), _enlargement(graph, other)
        if blend is not None and not blend.input("Addend"):
            fused = redirected(blend, result_of(op))
        # A convolution that rounds its result cannot add a residual, but it can run in a chain with this.
        elif enlarged is not None or _is_rounded_convolution(graph, image):
            fused = OpDesc("blend", {"X": [image]}, op.outputs)
        else:
            continue
        if fused.input("X") == [other] and fused.input("Gate"):
            fused.attrs["gate_offset"] = fused.attrs.get("gate_offset", 0.0) + 1
        else:
            fused.inputs["Addend"], fused.attrs["repeat"] = (
                ([enlarged[0]], enlarged[1]) if enlarged else ([other], [1, 1])
            )
        return [fused]
    return None


@rule(RULES, "concat")
def join_enlarged(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    names = op.input("X")
    if (
        op.attrs.get("axis") not in (3, -1)
        or op.input_names != names
        or not all(_is_image(graph, name) for name in names)
    ):
        return None
    parts = [_enlargement(graph, name) or (name, [1, 1]) for name in names]
    plain = [position for position, (_, repeats) in enumerate(parts) if repeats == [1, 1]]
    # With more plain parts, a concat that they are written straight into is better.
    if len(plain) != 1 or len(parts) == 1:
        return None
    others = [source for source, repeats in parts if repeats != [1, 1]]
    attrs = {"position": plain[0], "repeats": [count for _, repeats in parts for count in repeats]}
    return [OpDesc("join_enlarged", {"X": [parts[plain[0]][0]], "Others": others}, op.outputs, attrs)]


@rule(RULES, *CONVS)
def gate_into_convolution(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    blend = graph.sole_producer(op.input("Input")[0], "blend")
    if blend is None or blend.input("Addend") or blend.attrs or op.input("InputGate") or is_nchw(op):
        return None
    if not is_pointwise(graph, op) or op.input("ResidualData") == op.input("Input"):
        return None
    fused = op.copy()
    fused.inputs.update(Input=blend.input("X"), InputGate=blend.input("Gate"))
    return [fused]


@rule(RULES, "pool2d")
def average_before_widening(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    """The mean of a linear 1x1 convolution is that convolution of the mean, which spares a pass over its result."""
    conv = graph.producer(op.input("X")[0], *CONVS)
    if conv is None or not is_global_pool(op) or op.attrs.get("pooling_type") != "avg" or is_nchw(op) or is_nchw(conv):
        return None
    if not is_linear(conv) or not is_pointwise(graph, conv):
        return None
    outputs, inputs = graph.type(conv.input("Filter")[0]).shape[:2]
    if inputs > outputs:
        return None
    pool = redirected(op, graph.new_variable(conv.input("Input")[0]))
    pool.inputs["X"] = conv.input("Input")
    small = redirected(conv, result_of(op))
    small.inputs["Input"] = pool.output("Out")
    return [pool, small]
