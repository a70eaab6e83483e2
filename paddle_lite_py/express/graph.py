"""The nodes behind expressions, and lazy evaluation over them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..framework import Error, LoDTensor, OpDesc, Program, ProgramDesc, Scope, VarDesc
from ..framework.access import array_of, hold, lod_of
from ..runtime import Executor, Predictor, Runtime

_serials = itertools.count()


class Port(NamedTuple):
    """One result of a node."""

    node: Node
    position: int = 0


class _Memo(NamedTuple):
    epoch: object
    given: list[Any]
    results: list[Any]


class Node:
    """Makes some tensors from the results of other nodes."""

    # Replaced by every write. What was checked in this epoch need not be checked again.
    epoch = object()

    def __init__(self, arguments: Sequence[Port] = ()) -> None:
        self.arguments = list(arguments)
        self.serial = next(_serials)
        self.names: dict[int, str] = {}
        self.once = False
        self.memos: dict[Hashable, _Memo] = {}

    def compute(self, arguments: list[LoDTensor]) -> list[LoDTensor]:
        raise NotImplementedError


class Constant(Node):
    def __init__(self, value: LoDTensor) -> None:
        super().__init__()
        self.value = value

    def compute(self, arguments: list[LoDTensor]) -> list[LoDTensor]:
        return [self.value]


class Input(Node):
    def __init__(self, declared: VarDesc) -> None:
        super().__init__()
        self.declared = declared
        self.value: LoDTensor | None = None

    def write(self, value: LoDTensor) -> None:
        self.value = value
        Node.epoch = object()

    def compute(self, arguments: list[LoDTensor]) -> list[LoDTensor]:
        if self.value is None:
            name = repr(self.names[0]) if self.names else f"of shape {list(self.declared.shape or ())}"
            raise Error(f"input {name} has not been written")
        return [self.value]


@dataclass(frozen=True)
class Fragment:
    """Operators, with the names that stand for a node's arguments and results."""

    desc: ProgramDesc
    weights: Scope
    inputs: list[str]
    outputs: list[str]

    @property
    def ops(self) -> list[OpDesc]:
        return [op for op in self.desc.blocks[0].ops if op.type not in ("feed", "fetch")]

    def scope_with(self, arguments: Iterable[LoDTensor]) -> Scope:
        """A scope in which running the operators changes neither the weights nor the arguments."""
        scope = Scope()
        weights = [(name, self.weights.var(name).get_tensor()) for name in self.weights.local_var_names()]
        for name, tensor in (*weights, *zip(self.inputs, arguments, strict=True)):
            hold(scope.var(name), LoDTensor(array_of(tensor), lod_of(tensor)))
        return scope


class Operation(Node):
    """One operator, or in a subclass, many."""

    def __init__(self, fragment: Fragment, arguments: Sequence[Port]) -> None:
        super().__init__(arguments)
        self.fragment = fragment

    def compute(self, arguments: list[LoDTensor]) -> list[LoDTensor]:
        scope = self.fragment.scope_with(arguments)
        Executor(Program(self.fragment.desc, scope), optimize=False).run_block(0)
        return [scope.var(name).get_tensor() for name in self.fragment.outputs]


class Call(Operation):
    """A whole model."""

    def __init__(self, model: Program, arguments: Sequence[Port]) -> None:
        names = model.origin_program.input_names
        # Pruning copies the description, so that later changes to the model are not seen here.
        own = model.prune(names)
        super().__init__(Fragment(own.origin_program, own.scope, names, own.origin_program.output_names), arguments)
        self._predictor: Predictor | None = None

    def compute(self, arguments: list[LoDTensor]) -> list[LoDTensor]:
        if self._predictor is None or self._predictor.settings != Runtime.current():
            self._predictor = Predictor(Program(self.fragment.desc, self.fragment.weights.new_scope()))
        return self._predictor.run_tensors(arguments)


def in_order(roots: Iterable[Node], skip: Callable[[Node], bool] = lambda _: False) -> Iterator[Node]:
    """`roots` and what they depend on, arguments first. It keeps its own stack, since chains can be long."""
    seen: set[Node] = set()
    pending = [(node, False) for node in reversed(list(roots))]
    while pending:
        node, ready = pending.pop()
        if ready:
            yield node
        elif node not in seen and not skip(node):
            seen.add(node)
            pending += [(node, True), *((port.node, False) for port in reversed(node.arguments))]


def evaluate(port: Port, key: Hashable, step: Callable[[Node, list[Any]], list[Any]]) -> Any:
    """Apply `step` to each node and the results for its arguments, unless those are what they last were under `key`."""
    epoch = Node.epoch
    for node in in_order([port.node], lambda each: key in each.memos and each.memos[key].epoch is epoch):
        arguments = [source.memos[key].results[position] for source, position in node.arguments]
        given = [node.value] if isinstance(node, Input) else arguments
        memo = node.memos.get(key)
        if memo is not None and all(new is old for new, old in zip(given, memo.given, strict=True)):
            results = memo.results
        else:
            results = step(node, arguments)
        node.memos[key] = _Memo(epoch, given, results)
    return port.node.memos[key].results[port.position]


def value_of(port: Port) -> LoDTensor:
    tensor: LoDTensor = evaluate(port, "value", lambda node, arguments: node.compute(arguments))
    if array_of(tensor) is None and isinstance(port.node, Operation):
        slot = port.node.fragment.outputs[port.position].rpartition(".")[0]
        raise Error(f"operator {port.node.fragment.ops[0].type} does not set an output {slot}")
    return tensor


def inputs_of(roots: Iterable[Node]) -> list[Input]:
    """In the order in which they were made."""
    return sorted((node for node in in_order(roots) if isinstance(node, Input)), key=lambda node: node.serial)
