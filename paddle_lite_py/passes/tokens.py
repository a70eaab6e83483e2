"""Work on tokens that nothing needs: rows that a slice drops, and transposes that undo each other around a reshape."""

from typing import Any

from .._native.activation import ACTIVATION_TYPES
from ..framework import OpDesc
from ..graph.graph import Graph
from ..graph.regions import result_of
from .patterns import ARITHMETIC, RESHAPES, TRANSPOSES, append_operator, only_input, permutation, redirected
from .rules import Rule, rule

RULES: list[Rule] = []

_OPEN_END = 2**31 - 1
_ITEMWISE = (*ACTIVATION_TYPES, "scale", "round_to_levels")
_WORTH_NARROWING = ("fc", "attention", "layer_norm")

# For each operand that an operator needs only the same range of: its slot, its place in the slot, and the axis.
Cuts = dict[tuple[str, int], int]
# A value, and the axis that the range is on.
Along = tuple[str, int]


class _Range:
    def __init__(self, start: int, end: int) -> None:
        self.start, self.end = start, end
        self.is_last = start == -1 and end >= _OPEN_END
        # It takes the right position of an axis that broadcasts, too.
        self.is_at_an_end = self.is_last or (start, end) == (0, 1)


@rule(RULES, "slice")
def compute_only_the_slice(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    """A classifier reads the first token of the last layer, and a decoder the last."""
    source, axes = only_input(op, "Input"), op.attrs.get("axes", ())
    if source is None or len(axes) != 1 or "is_narrow" in op.attrs or graph.sole_producer(source) is None:
        return None
    if not graph.is_float32(source) or not graph.rank(source) or graph.type(source).lod_level:
        return None
    start, end, dropped = op.attrs["starts"][0], op.attrs["ends"][0], op.attrs.get("decrease_axis") or []
    if end < -1 or dropped not in ([], axes):
        return None
    # An index of -1 is saved as the range from -1 to 0.
    kept = _Range(start, _OPEN_END if dropped and (start, end) == (-1, 0) else end)
    narrowed = _narrowed_operators(graph, op, axes[0] % graph.type(source).rank, kept)
    if not any(each.type in _WORTH_NARROWING for each, *_ in narrowed):
        return None

    added: list[OpDesc] = []
    cut: dict[Along, str] = {}
    for each, cuts, whole in reversed(narrowed):
        for (slot, place), axis in cuts.items():
            name = each.inputs[slot][place]
            if (name, axis) not in cut:
                bounds = {"axes": [axis], "starts": [kept.start], "ends": [kept.end], "is_narrow": True}
                cut[name, axis] = append_operator(graph, added, "slice", {"Input": [name]}, **bounds)
            each.inputs[slot] = [*each.inputs[slot][:place], cut[name, axis], *each.inputs[slot][place + 1 :]]
        cut[whole] = result_of(each)
        added.append(each)
    attrs = {**op.attrs, "starts": [0], "ends": [1 if dropped and kept.is_at_an_end else _OPEN_END], "is_narrow": True}
    return [*added, OpDesc("slice", {"Input": [result_of(added[-1])]}, op.outputs, attrs)]


def _narrowed_operators(graph: Graph, last: OpDesc, axis: int, kept: _Range) -> list[tuple[OpDesc, Cuts, Along]]:
    """Copies of the operators of which only the range is read, last first, each with what it stands for."""
    wanted, needed_whole, readers = {last.input("Input")[0]: axis}, set(), {id(last)}
    narrowed = []
    for op in graph.preceding():
        if not wanted:
            break
        name = next((name for name in op.output_names if name in wanted), None)
        if name is None:
            continue
        axis = wanted.pop(name)
        is_private = name not in needed_whole and all(id(reader) in readers for reader in graph.readers(name))
        if not is_private or graph.producer(name) is not op or sum(map(graph.is_needed, op.output_names)) != 1:
            continue
        copy = redirected(op, graph.new_variable(name))
        cuts = _narrow(graph, copy, name, axis, kept)
        if cuts is None:
            continue
        narrowed.append((copy, cuts, (name, axis)))
        readers.add(id(op))
        for slot, names in copy.inputs.items():
            for place, source in enumerate(names):
                if (slot, place) not in cuts or wanted.setdefault(source, cuts[slot, place]) != cuts[slot, place]:
                    needed_whole.add(source)
    return narrowed


def _narrow(graph: Graph, op: OpDesc, result: str, axis: int, kept: _Range) -> Cuts | None:
    """Edits `op` to give only the range of its result, if it can."""
    shape = graph.type(result).shape
    if shape is None or axis >= len(shape) - 1 or graph.type(result).lod_level:
        return None
    from_end = axis - len(shape)
    if op.type in RESHAPES:
        before, rest = graph.type(op.input("X")[0]).shape, shape[axis + 1 :]
        if not before or before[: axis + 1] != shape[: axis + 1] or not all(isinstance(n, int) and n for n in rest):
            return None
        op.type, op.inputs, op.attrs = "reshape2", {"X": op.input("X")}, {"shape": [0] * (axis + 1) + list(rest)}
        return {("X", 0): axis}
    if op.type == "attention":
        return _narrow_attention(graph, op, shape, axis, kept)
    is_norm_of_rows = op.type == "layer_norm" and axis < op.attrs.get("begin_norm_axis", 1) % len(shape)
    if is_norm_of_rows or (op.type in _ITEMWISE and only_input(op)):
        slots = ["X"]
    elif op.type == "fc" and op.attrs.get("in_num_col_dims", 1) in (-1, graph.type(op.input("Input")[0]).rank - 1):
        slots = ["Input", "ResidualData"]
    elif op.type in ARITHMETIC and op.attrs.get("axis", -1) == -1:
        slots = ["X", "Y"]
    else:
        return None
    return _cuts(graph, op, dict.fromkeys(slots, from_end), shape[axis], kept)


def _cuts(graph: Graph, op: OpDesc, axes: dict[str, int], size: Any, kept: _Range) -> Cuts | None:
    """The operands in each slot broadcast to `size` along an axis, which counts from the end."""
    cuts = {}
    for slot, axis in axes.items():
        for place, name in enumerate(op.input(slot)):
            shape = graph.type(name).shape
            if shape is None:
                return None
            if len(shape) < -axis or shape[axis] == 1:
                continue
            if shape[axis] != size and not kept.is_at_an_end:
                return None
            cuts[slot, place] = axis % len(shape)
    return cuts if size != 1 else None


def _narrow_attention(graph: Graph, op: OpDesc, shape: tuple[Any, ...], axis: int, kept: _Range) -> Cuts | None:
    attrs, queries, keys = op.attrs, graph.type(op.input("Q")[0]).shape, graph.type(op.input("K")[0]).shape
    if attrs.get("out_axes", range(len(shape)))[axis] != len(shape) - 2 or not attrs.get("q_axes"):
        return None
    query_axis, key_axis = attrs["q_axes"][-2], attrs["k_axes"][-1]
    if attrs.get("q_part", [None])[0] == query_axis or attrs.get("k_part", [None])[0] == key_axis:
        return None
    if "band" in attrs:
        if kept.is_last and (attrs["band_at_end"] or queries[query_axis] == keys[key_axis]):
            attrs["band_at_end"] = True
        elif kept.start >= 0 and not attrs["band_at_end"]:
            attrs["band"] = [limit + kept.start for limit in attrs["band"]]
        else:
            return None
    return _cuts(graph, op, {"Q": query_axis - len(queries), "Mask": -2}, shape[axis], kept)


@rule(RULES, *TRANSPOSES)
def tokens_to_pixels(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    """[N, H * W, C] -> [N, C, H * W] -> [N, C, H, W] -> [N, H, W, C] moves nothing."""
    reshape = graph.producer(op.input("X")[0], "reshape2") if permutation(op) == [0, 2, 3, 1] else None
    inner = None if reshape is None else graph.producer(reshape.input("X")[0], *TRANSPOSES)
    if reshape is None or inner is None or permutation(inner) != [0, 2, 1] or reshape.input("Shape"):
        return None
    tokens, image = graph.type(inner.input("X")[0]).shape, graph.type(result_of(reshape)).shape
    if (tokens[0], tokens[2]) != image[:2] or not isinstance(channels := tokens[2], int):
        return None
    inputs, attrs = {"X": inner.input("X")}, {}
    if listed := reshape.input("ShapeTensor"):
        # A 0 would copy another axis than before.
        sides = [graph.type(name).items or [0] for name in listed[1:]]
        if len(listed) != len(image) or [0] in sides:
            return None
        inputs["ShapeTensor"] = [listed[axis] for axis in (0, 2, 3, 1)]
    elif only_input(reshape) and 0 not in reshape.attrs["shape"][2:]:
        attrs["shape"] = [0, *reshape.attrs["shape"][2:], channels]
    else:
        return None
    return [OpDesc("reshape2", inputs, {"Out": op.output("Out")}, attrs)]
