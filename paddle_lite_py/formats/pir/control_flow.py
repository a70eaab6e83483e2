"""`if` and `while` regions as sub-blocks, and the tensor arrays that go with them."""

from ...framework import BlockDesc, BlockIndex, Error, OpDesc
from .builder import Builder, Translation
from .graph import Node, Region, Value
from .rules import Ints, Rule


def _if(builder: Builder, node: Node) -> None:
    # All that reads the condition comes first, since a branch may overwrite it.
    opposite = builder.unary("logical_not", node[0])
    mask = builder.cast(node[0], node[0].like(dtype="int32"))
    then_region, else_region = node.regions
    when_true = _branch(builder, node, then_region, node[0])
    when_false = _branch(builder, node, else_region, opposite)
    for result, true, false in zip(node.results, when_true, when_false, strict=True):
        if true and false:
            result.shape = _common_shape(true, false)
            builder.op("select_input", {"X": [false, true], "Mask": mask}, result)


def _branch(builder: Builder, node: Node, region: Region, condition: Value) -> list[Value | None]:
    """Emit a conditional_block, and return the variables in which it leaves the results that something reads."""
    if not region.nodes and not node.results:
        return []
    outs = [
        (value or result).like() if result.used else None
        for result, value in zip(node.results, region.yields, strict=True)
    ]
    for needed in filter(None, outs):
        builder.declare(needed, "conditional_block")
    with builder.sub_block() as block:
        builder.translate(region)
        for value, out in zip(region.yields, outs, strict=True):
            if value and out:
                builder.unary("assign", value, out)
    reads, writes = _outer_names(block)
    inputs = {"Cond": [condition.name], "Input": reads}
    outputs = {"Out": writes, "Scope": [builder.new_variable("scope", kind="step_scopes")]}
    attrs = {"sub_block": BlockIndex(block.idx), "is_scalar_condition": True}
    builder.block.ops.append(OpDesc("conditional_block", inputs, outputs, attrs))
    return outs


def _while(builder: Builder, node: Node) -> None:
    """Each loop variable is one variable: its first value, the body's argument, and the loop's result."""
    (body,) = node.regions
    variables = [node[0].like(), *node.results]
    if not len(variables) == len(node.operands) == len(body.args) + 1 == len(body.yields):
        raise Error("its operands, arguments, yielded values and results differ in number")
    for arg, result, first, following in zip(body.args, node.results, node.operands[1:], body.yields[1:], strict=True):
        result.shape = _common_shape(arg, first or arg, following or arg)
        if arg.used and _common_shape(arg, following or arg) != arg.shape:
            builder.doubt_dims()
        arg.name = builder.declare(result, "while")
    for variable, first in zip(variables, node.operands, strict=True):
        if first:
            builder.unary("assign", first, variable)
    with builder.sub_block() as block:
        builder.translate(body)
        _assign_together(builder, body.yields, variables)
    reads, writes = _outer_names(block)
    inputs = {"X": list(dict.fromkeys(reads + writes)), "Condition": [variables[0].name]}
    outputs = {"Out": writes, "StepScopes": [builder.new_variable("scope", kind="step_scopes")]}
    builder.block.ops.append(OpDesc("while", inputs, outputs, {"sub_block": BlockIndex(block.idx), "is_test": True}))


def _assign_together(builder: Builder, values: list[Value | None], variables: list[Value]) -> None:
    """As in `a, b = b, a`: a value that is itself one of the variables is put aside before any is written."""
    moves = [(new, old) for new, old in zip(values, variables, strict=True) if new and new.name != old.name]
    written = {variable.name for _, variable in moves}
    moves = [(builder.unary("assign", new) if new.name in written else new, old) for new, old in moves]
    for value, variable in moves:
        builder.unary("assign", value, variable)


def _common_shape(*values: Value) -> tuple[int, ...] | None:
    shapes = [value.shape for value in values if value.shape is not None]
    if len(shapes) < len(values) or len(set(map(len, shapes))) > 1:
        return None
    return tuple(dims[0] if len(set(dims)) == 1 else -1 for dims in zip(*shapes, strict=True))


def _outer_names(block: BlockDesc) -> tuple[list[str], list[str]]:
    """The variables of enclosing blocks that `block` reads, and those that it writes."""
    local = {var.name for var in block.vars}
    reads = dict.fromkeys(name for op in block.ops for name in op.input_names if name not in local)
    writes = dict.fromkeys(name for op in block.ops for name in op.output_names if name not in local)
    return list(reads), list(writes)


def _array_element(builder: Builder, node: Node) -> None:
    """`array[index]`, where a negative index counts from the end."""
    array, start = node[0], node[1].tensors[0]
    index = builder.as_dtype(start, "int64")
    if not start.constant or start.constant[0] < 0:
        length = builder.unary("lod_array_length", array, index.like((1,)))
        from_end = builder.binary("less_than", index, builder.fill(0, index.like(())), index.like(dtype="bool"))
        offset = builder.binary("elementwise_mul", builder.as_dtype(from_end, "int64"), length, length.like())
        index = builder.binary("elementwise_add", index, offset, length.like())
    _read(builder, array, index, node.out)


def _read(builder: Builder, array: Value, index: Value, out: Value) -> None:
    # Paddle declares the dims of whichever element was written last.
    out.shape = None if out.shape is None else (-1,) * len(out.shape)
    builder.op("read_from_array", {"X": array, "I": builder.as_dtype(index, "int64")}, out)


def _write(builder: Builder, node: Node) -> None:
    builder.op("write_to_array", {"X": node[1], "I": builder.as_dtype(node[2], "int64")}, node.out)


TRANSLATIONS: dict[str, Translation] = {
    "if": _if,
    "while": _while,
    "assert": Rule("assert", "Cond Data"),
    "select_input": lambda b, node: b.op("select_input", {"Mask": node[0], "X": [node[1], node[2]]}, node.out),
    "create_array": lambda b, node: b.declare(node.out, "array"),
    "array_write": _write,
    "array_read": lambda b, node: _read(b, node[0], node[1], node.out),
    "slice_array_dense": _array_element,
    "array_length": Rule("lod_array_length", "X"),
    "array_to_tensor": Rule("tensor_array_to_tensor", "X", out="Out OutIndex"),
    "array_pop": Rule("array_pop", "X", out="Rest Out"),
    "slice_array": Rule("slice_array", "X", Ints("starts"), Ints("ends")),
}
