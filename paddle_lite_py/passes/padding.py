"""Paddle pads an image by giving it a depth of 1 for pad3d. That becomes pad2d, which works in either layout."""

from ..framework import OpDesc
from ..graph.graph import Graph
from ..graph.regions import result_of
from .patterns import only_input, unary
from .rules import Rule, rule

RULES: list[Rule] = []

# For each format of pad3d, that of pad2d and the axis of depth.
_FORMATS = {"NCDHW": ("NCHW", 2), "NDHWC": ("NHWC", 1)}


@rule(RULES, "squeeze2", "squeeze")
def flat_pad3d(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    pad = graph.sole_producer(only_input(op) or "", "pad3d")
    deepened = pad and graph.producer(only_input(pad) or "", "unsqueeze2", "unsqueeze")
    image = deepened and only_input(deepened)
    if not (pad and deepened and image) or graph.rank(image) != 4:
        return None
    data_format, depth_axis = _FORMATS.get(pad.attrs.get("data_format", "NCDHW"), (None, None))
    paddings = list(pad.attrs.get("paddings", ()))
    if not op.attrs.get("axes") == deepened.attrs.get("axes") == [depth_axis] or paddings[4:] != [0, 0]:
        return None
    if any(graph.is_needed(name) for name in op.output("XShape")):
        return None
    left, right, top, bottom = paddings[:4]
    attrs = {"mode": pad.attrs.get("mode", "constant"), "pad_value": pad.attrs.get("value", 0.0)}
    return [unary("pad2d", image, result_of(op), paddings=[top, bottom, left, right], data_format=data_format, **attrs)]
