"""Expressions to a Program."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace

from ..framework import BlockDesc, BlockIndex, Error, LoDTensor, OpDesc, Program, VarDesc, dataflow
from ..framework.access import array_in, array_of, hold, lod_of
from ..framework.descs import RUN_ONCE
from ..framework.pruning import with_ends
from .expr import Expr
from .graph import Call, Constant, Fragment, Input, Node, Operation, Port, in_order, inputs_of
from .layouts import packed
from .outlines import outline_of


def build(outputs: Expr | Sequence[Expr], inputs: Expr | Sequence[Expr] | None = None) -> Program:
    """A program that computes `outputs`. Its inputs are in the order given, or else in which they were made."""
    results = _listed("output", outputs)
    if not results:
        raise Error("a program needs at least one output")
    ends = [(packed(each) if each.layout == "NC4HW4" else each)._port for each in results]
    fed = _fed(inputs, inputs_of(port.node for port in ends))
    nodes = list(in_order([*fed, *(port.node for port in ends)]))
    chosen = {Port(node, at): name for node in nodes for at, name in node.names.items()}
    for result, end in zip(results, ends, strict=True):
        # The name of an NC4HW4 output belongs to its packed form.
        if end != result._port and result._port in chosen and result._source is None:
            chosen[end] = chosen.pop(result._port)
    writer = _Writer(chosen)
    input_names = [writer.name_of(Port(node), f"input_{at}") for at, node in enumerate(fed)]
    output_names = [writer.name_of(port, f"output_{at}") for at, port in enumerate(ends)]
    once = set(in_order(node for node in nodes if node.once))
    for node in nodes:
        writer.add(node, node in once)
    writer.main.ops = with_ends(writer.main.ops, input_names, output_names)
    return writer.program


def _listed(role: str, values: Expr | Sequence[Expr]) -> list[Expr]:
    listed = list(values) if isinstance(values, list | tuple) else [values]
    if strays := [value for value in listed if not isinstance(value, Expr)]:
        raise Error(f"an {role} must be an expression, not a {type(strays[0]).__name__}")
    return [value for value in listed if isinstance(value, Expr)]


def _fed(inputs: Expr | Sequence[Expr] | None, needed: list[Input]) -> list[Input]:
    if inputs is None:
        return needed
    listed = _listed("input", inputs)
    fed = [each._source for each in listed if each._source is not None]
    if len(set(fed)) != len(listed):
        raise Error("each of the inputs must come from input(), and be listed once")
    if missing := [node for node in needed if node not in fed]:
        raise Error(f"the outputs also need input {missing[0].names.get(0) or missing[0].declared.shape!r}")
    return fed


class _Writer:
    def __init__(self, chosen: dict[Port, str]) -> None:
        if repeated := [name for name, count in Counter(chosen.values()).items() if count > 1]:
            raise Error(f"two expressions are named {repeated[0]!r}")
        self.program = Program()
        self.main = self.program.origin_program.blocks[0]
        self._names = chosen
        self._taken = {"feed", "fetch", *chosen.values()}
        self._counts: Counter[str] = Counter()
        # By the identity of the array, so that a model that is called twice is stored once.
        self._weights: dict[int, str] = {}

    def name_of(self, port: Port, hint: str) -> str:
        if port not in self._names:
            self._names[port] = self._fresh(hint)
        return self._names[port]

    def _fresh(self, hint: str) -> str:
        name = hint
        while name in self._taken:
            self._counts[hint] += 1
            name = f"{hint}_{self._counts[hint]}"
        self._taken.add(name)
        return name

    def add(self, node: Node, once: bool) -> None:
        if isinstance(node, Input):
            self.main.vars.append(replace(node.declared, name=self._names[Port(node)]))
        elif isinstance(node, Constant):
            self.main.vars.append(replace(self._described(Port(node), "constant"), persistable=True))
            self._store(self._names[Port(node)], node.value)
        elif isinstance(node, Operation):
            first = len(self.main.ops)
            self._add_model(node) if isinstance(node, Call) else self._add_operator(node)
            for op in self.main.ops[first:] if once else ():
                op.attrs[RUN_ONCE] = True

    def _described(self, port: Port, hint: str) -> VarDesc:
        outline = outline_of(port, as_written=False)
        if outline.faulty:
            raise Error(str(outline.error))
        return VarDesc(self.name_of(port, hint), outline.shape, outline.dtype, lod_level=outline.lod_level)

    def _store(self, name: str, tensor: LoDTensor) -> None:
        hold(self.program.scope.var(name), LoDTensor(array_of(tensor), lod_of(tensor)))

    def _add_operator(self, node: Operation) -> None:
        (op,) = node.fragment.ops
        results = [self._described(Port(node, at), op.type) for at in range(len(node.fragment.outputs))]
        self.main.vars += results
        names = [*(self._names[port] for port in node.arguments), *(var.name for var in results)]
        self.main.ops.append(_renamed(op, dict(zip(node.fragment.inputs + node.fragment.outputs, names, strict=True))))

    def _add_model(self, node: Call) -> None:
        """Its variables keep their names where those are free."""
        model = node.fragment
        results = [self._described(Port(node, at), name) for at, name in enumerate(model.outputs)]
        arguments = dict(zip(model.inputs, (self._names[port] for port in node.arguments), strict=True))
        written = {name for op in model.ops for name in dataflow.writes(model.desc, op)}
        stored = set(model.weights.local_var_names())
        # The variables that this program has already. An input that the model writes to needs a copy.
        shared = {name: argument for name, argument in arguments.items() if name not in written}
        for name in stored - written:
            if (known := self._weights.get(id(array_in(model.weights.var(name))))) is not None:
                shared[name] = known
        own = {name: var.name for name, var in zip(model.outputs, results, strict=True) if name not in shared}
        own.update({name: self._fresh(name) for name in _all_names(model) if name not in own and name not in shared})
        names = own | shared

        for name in stored.difference(shared):
            tensor = model.weights.var(name).get_tensor()
            self._store(names[name], tensor)
            self._weights.update({} if name in written else {id(array_of(tensor)): names[name]})
        self.main.ops += [_copy(source, names[name]) for name, source in arguments.items() if name in own]
        self._add_blocks(model, names, own)
        for name, var in zip(model.outputs, results, strict=True):
            if names[name] != var.name:
                self.main.vars.append(var)
                self.main.ops.append(_copy(names[name], var.name))

    def _add_blocks(self, model: Fragment, names: dict[str, str], own: Container[str]) -> None:
        blocks = self.program.origin_program.blocks
        offset = len(blocks) - 1
        for index, block in enumerate(model.desc.blocks):
            if index:
                blocks.append(BlockDesc(index + offset, block.parent_idx + offset * (block.parent_idx > 0)))
            target = blocks[-1] if index else self.main
            target.vars += [replace(var, name=names[var.name]) for var in block.vars if index or var.name in own]
            target.ops += [_renamed(op, names, offset) for op in (block.ops if index else model.ops)]


def _all_names(model: Fragment) -> list[str]:
    names = [var.name for block in model.desc.blocks for var in block.vars]
    ops = [*model.ops, *(op for block in model.desc.blocks[1:] for op in block.ops)]
    names += [name for op in ops for name in op.input_names + op.output_names]
    return [name for name in dict.fromkeys(names) if name not in ("feed", "fetch")]


def _copy(source: str, target: str) -> OpDesc:
    return OpDesc("assign", {"X": [source]}, {"Out": [target]})


def _renamed(original: OpDesc, names: dict[str, str], block_offset: int = 0) -> OpDesc:
    op = original.copy()
    op.inputs = {slot: [names[name] for name in listed] for slot, listed in op.inputs.items()}
    op.outputs = {slot: [names[name] for name in listed] for slot, listed in op.outputs.items()}
    if dataflow.sub_blocks(op):
        for key, value in op.attrs.items():
            if isinstance(value, BlockIndex):
                op.attrs[key] = BlockIndex(value + block_offset)
            elif isinstance(value, list) and not key.startswith("op_"):
                op.attrs[key] = [names.get(item, item) if isinstance(item, str) else item for item in value]
    return op
