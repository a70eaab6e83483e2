"""matmul, softmax, matmul as one operator, which reads its operands where they lie and never holds all the scores."""

from ..framework import OpDesc
from ..graph.graph import Graph
from ..graph.regions import result_of
from .attention_masks import BandFinder, find_scores
from .attention_operands import find_operand
from .patterns import MATMULS, TRANSPOSES, matmul_transposes, permutation, redirected
from .rules import Rule


def rules(find_band: BandFinder | None) -> list[Rule]:
    """`find_band` is for programs that may work out a mask from positions alone."""

    def fuse_attention(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
        return _fused(graph, op, find_band)

    return [Rule(MATMULS, fuse_attention), Rule(TRANSPOSES, absorb_result_transpose)]


def _fused(graph: Graph, op: OpDesc, find_band: BandFinder | None) -> list[OpDesc] | None:
    weights = op.input("X")[0]
    softmax, rank = graph.sole_producer(weights, "softmax"), graph.rank(weights)
    if softmax is None or rank is None or rank < 2 or softmax.attrs.get("axis", -1) not in (-1, rank - 1):
        return None
    if matmul_transposes(op)[0] or op.attrs.get("alpha", 1.0) != 1 or not graph.is_float32(weights):
        return None
    scores = find_scores(graph, softmax, find_band)
    if scores is None or matmul_transposes(scores.product)[0]:
        return None
    names = scores.product.input("X")[0], scores.product.input("Y")[0], op.input("Y")[0]
    if any(graph.rank(name) != rank for name in names):
        return None

    q = find_operand(graph, op, names[0], contiguous_rows=True)
    for grouped in (not scores.is_windowed, False):
        k = find_operand(graph, op, names[1], matmul_transposes(scores.product)[1], grouped)
        v = find_operand(graph, op, names[2], matmul_transposes(op)[1], grouped)
        if k.group == v.group:
            break
    if v.factor != 1:
        return None
    added, masks, attrs = scores.written(graph)
    inputs = {"Mask": masks} if masks else {}
    attrs["alpha"] = scores.factor * q.factor * k.factor
    if k.group > 1:
        attrs["group"] = k.group
    for letter, operand in (("q", q), ("k", k), ("v", v)):
        inputs[letter.upper()] = [operand.written(graph, added)]
        attrs[f"{letter}_axes"] = operand.axes
        if operand.part:
            attrs[f"{letter}_part"] = list(operand.part)
    return [*added, OpDesc("attention", inputs, {"Out": op.output("Out")}, attrs)]


def absorb_result_transpose(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    attention, axes = graph.sole_producer(op.input("X")[0], "attention"), permutation(op)
    if attention is None or "out_axes" in attention.attrs or not axes or axes[-1] != len(axes) - 1:
        return None
    fused = redirected(attention, result_of(op))
    fused.attrs["out_axes"] = list(axes)
    return [fused]
