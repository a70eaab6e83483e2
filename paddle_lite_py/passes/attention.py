"""matmul, softmax, matmul as one operator that keeps the scores in cache and reads its operands through transposes."""

from ..framework import OpDesc
from ..graph.graph import Graph
from ..graph.regions import result_of
from .patterns import MATMULS, TRANSPOSES, as_scaled, matmul_transposes, operand_orders, permutation, redirected
from .rules import Rule, rule

RULES: list[Rule] = []


def _unscaled(graph: Graph, name: str) -> tuple[str, float]:
    scaled = as_scaled(graph.sole_producer(name, "scale"))
    return (scaled.source, scaled.factor) if scaled and not scaled.shift else (name, 1.0)


def _operand(
    graph: Graph, name: str, transposed: bool, rank: int, rows_contiguous: bool
) -> tuple[str, list[int], float]:
    """(source, axes, factor) such that the matrix operand is factor * source.transpose(axes)."""
    axes = list(range(rank))
    if transposed:
        axes[-2:] = axes[:-3:-1]
    name, factor = _unscaled(graph, name)
    while (transpose := graph.sole_producer(name, *TRANSPOSES)) and len(inner := permutation(transpose) or ()) == rank:
        merged = [inner[axis] for axis in axes]
        if rank - 1 not in merged[-1 if rows_contiguous else -2 :]:
            break
        (name, inner_factor), axes = _unscaled(graph, transpose.input("X")[0]), merged
        factor *= inner_factor
    return name, axes, factor


def _scores(graph: Graph, name: str) -> tuple[OpDesc, float, str | None] | None:
    """(matmul, factor, mask) such that `name` is factor * matmul + mask."""
    add = graph.sole_producer(name, "elementwise_add")
    choices = operand_orders(add) if add and add.attrs.get("axis", -1) == -1 else [(name, None)]
    for scores, mask in choices:
        source, factor = _unscaled(graph, scores)
        if product := graph.sole_producer(source, *MATMULS):
            return product, factor * product.attrs.get("alpha", 1.0), mask
    return None


@rule(RULES, *MATMULS)
def fuse_attention(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    weights = op.input("X")[0]
    softmax, rank = graph.sole_producer(weights, "softmax"), graph.rank(weights)
    if softmax is None or rank is None or rank < 2 or softmax.attrs.get("axis", -1) not in (-1, rank - 1):
        return None
    found = _scores(graph, softmax.input("X")[0])
    if found is None or matmul_transposes(op)[0] or op.attrs.get("alpha", 1.0) != 1 or not graph.is_float32(weights):
        return None
    product, alpha, mask = found
    operands = product.input("X")[0], product.input("Y")[0], op.input("Y")[0]
    if matmul_transposes(product)[0] or any(graph.rank(name) != rank for name in operands):
        return None
    q, q_axes, q_factor = _operand(graph, operands[0], False, rank, True)
    k, k_axes, k_factor = _operand(graph, operands[1], matmul_transposes(product)[1], rank, False)
    v, v_axes, v_factor = _operand(graph, operands[2], matmul_transposes(op)[1], rank, False)
    if v_factor != 1:
        return None
    inputs = {"Q": [q], "K": [k], "V": [v], **({"Mask": [mask]} if mask else {})}
    attrs = {"q_axes": q_axes, "k_axes": k_axes, "v_axes": v_axes, "alpha": alpha * q_factor * k_factor}
    return [OpDesc("attention", inputs, {"Out": op.output("Out")}, attrs)]


@rule(RULES, *TRANSPOSES)
def absorb_result_transpose(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    attention, axes = graph.sole_producer(op.input("X")[0], "attention"), permutation(op)
    if attention is None or "out_axes" in attention.attrs or not axes or axes[-1] != len(axes) - 1:
        return None
    fused = redirected(attention, result_of(op))
    fused.attrs["out_axes"] = list(axes)
    return [fused]
