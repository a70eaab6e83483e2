"""Read the JSON program of Paddle 3 (PIR) into Paddle 2's vocabulary."""

from ...framework import Error, OpDesc, ProgramDesc, VarDesc
from ..bfloat16 import widen_bfloat16
from ..codes import PADDLE_2_6_2
from . import composites, constants, control_flow, differences, slicing, table
from .builder import Builder, Translation
from .graph import Node, Region
from .syntax import parse

__all__ = ["read_program"]

_NAMED = ("parameter", "data", "feed", "fetch")


def read_program(data: bytes) -> ProgramDesc:
    region, version = parse(data)
    builder = Builder(lambda op_type: _TRANSLATIONS.get(op_type, _unknown), _claim_names(region), version)
    builder.add_variable(VarDesc("feed", persistable=True, kind="feed_minibatch"))
    builder.add_variable(VarDesc("fetch", persistable=True, kind="fetch_list"))
    builder.translate(region)
    program = builder.finish()
    program.version = PADDLE_2_6_2
    # Paddle's predictor wants the ends of the program at the ends of the block.
    program.blocks[0].ops.sort(key=lambda op: {"feed": -1, "fetch": 1}.get(op.type, 0))
    widen_bfloat16(program)
    return program


def _name(node: Node) -> str:
    name = node.attrs.get("name")
    if not isinstance(name, str) or not name:
        raise Error(f"malformed PIR program: a {node.type} operation has no name")
    return name


def _claim_names(region: Region) -> set[str]:
    """Give each fetched value its output's name, so that it needs no copy. Returns all the names in the file."""
    names = {"feed", "fetch"}
    for node in region.nodes:
        if node.type in _NAMED:
            fetched = node.optional(0) if node.type == "fetch" else None
            if fetched and not fetched.name and _name(node) not in names:
                fetched.name = _name(node)
            elif node.type != "fetch" and node.results:
                node.out.name = _name(node)
            names.add(_name(node))
    return names


def _source(builder: Builder, node: Node) -> None:
    """A weight or an input. Paddle saves a persistable input with the weights."""
    value, stored = node.out, node.attrs.get("persistable", False)
    value.name = _name(node)
    if builder.is_declared(value.name):
        return
    builder.add_variable(VarDesc(value.name, value.shape, value.dtype, stored, value.lod_level))
    if node.type != "parameter" and not stored:
        column = int(node.attrs.get("col", builder.feed_count))
        builder.block.ops.append(OpDesc("feed", {"X": ["feed"]}, {"Out": [value.name]}, {"col": column}))
        builder.feed_count += 1


def _fetch(builder: Builder, node: Node) -> None:
    value, name = node[0], _name(node)
    if value.name != name and not builder.is_declared(name):
        renamed = value.like()
        renamed.name = name
        value = builder.unary("assign", value, renamed)
    op = builder.emit("fetch", {"X": value}, {}, {"col": int(node.attrs["col"])})
    op.outputs["Out"] = ["fetch"]
    if node.results:
        node.out.name = value.name


def _unknown(builder: Builder, node: Node) -> None:
    """Keep the name and number the slots, so that the program can be inspected and the operator registered."""
    inputs = {f"X{index}": operand for index, operand in enumerate(node.operands)}
    builder.emit(node.type, inputs, {f"Out{index}": result for index, result in enumerate(node.results)}, node.attrs)


_TRANSLATIONS: dict[str, Translation] = {
    **table.TRANSLATIONS,
    **constants.TRANSLATIONS,
    **differences.TRANSLATIONS,
    **slicing.TRANSLATIONS,
    **composites.TRANSLATIONS,
    **control_flow.TRANSLATIONS,
    **dict.fromkeys(("parameter", "data", "feed"), _source),
    "fetch": _fetch,
    # These only tell Paddle's own executor what to keep.
    **dict.fromkeys(("shadow_output", "set_parameter", "share_var"), lambda builder, node: None),
}
