"""Which operator gives each value of a graph, which ones read it, and the sweep that replaces them.

graph/graph.py builds on this. It is compiled because every rule asks it several questions about every operator.
"""

cimport cython

import numpy as np

from paddle_lite_py._native.operator import registry
from paddle_lite_py._native.typed import TensorType
from paddle_lite_py.framework import Error, OpDesc
from paddle_lite_py.framework.access import array_of
from paddle_lite_py.framework.dataflow import KEEP_STATISTICS, own_writes
from paddle_lite_py.framework.descs import RUN_ONCE
from paddle_lite_py.framework.errors import FAULTS, describe
from paddle_lite_py.ops import _find

__all__ = ["Wiring", "edited", "result_of"]

cdef object FLOAT32 = np.dtype(np.float32)
cdef dict NO_READERS = {}


cdef list _names_in(slots):
    cdef list joined = []
    for names in slots.values():
        joined.extend(names)
    return joined


cpdef result_of(op):
    """The name of an operator's main output."""
    outputs = op.outputs
    return (outputs.get("Out") or outputs.get("Output") or outputs.get("Y") or _names_in(outputs) or [""])[0]


cdef dict _copied(slots):
    return {slot: list(names) for slot, names in slots.items()}


def edited(op, outputs=None):
    """A copy for the graph to change, with these outputs if they are given. Only saving reads `_attr_types`."""
    outputs = _copied(op.outputs) if outputs is None else outputs
    return OpDesc(op.type, _copied(op.inputs), outputs, dict(op.attrs), op._attr_types)


@cython.final
cdef class _Node:
    """An operator that is in the graph."""

    cdef object op, home
    cdef list regions
    cdef Py_ssize_t serial
    cdef bint is_free, is_faulty
    # These two are kept for a free operator only.
    cdef object main_output
    cdef list written


cdef class Wiring:
    """Rules see free operators, which are pure and touch nothing mutable, and loops and branches.

    A producer that nothing reads any more disappears by itself.
    """

    cdef readonly object values, main
    cdef readonly set _arguments
    cdef dict _types, _constants
    cdef set _mutable
    # By the `id` of the operator. One that has been removed has no node, though its region may still list it.
    cdef dict _nodes
    # By name: the node that gives a value, and {node: operator} for those that read it.
    cdef dict _producers, _readers
    cdef object _sweeping
    cdef Py_ssize_t _added

    def __init__(self, values, main, dict regions, set faulty):
        """`regions` and `faulty` go by the `id` of operators. A faulty one is left to report its fault when it runs."""
        self.values, self.main, self._sweeping = values, main, main
        self._types, self._constants, self._mutable = values.types, values.constants, values.mutable
        self._arguments, self._nodes, self._producers, self._readers = set(), {}, {}, {}
        self._link_region(main, regions, faulty)

    def regions(self, op):
        cdef _Node node = self._nodes.get(id(op))
        return [] if node is None or node.regions is None else node.regions

    cpdef list operators(self, region):
        return [op for op in region.ops if id(op) in self._nodes]

    def walk(self, region=None):
        """Every operator in and below a region, yields included."""
        cdef list found = []
        self._collect(region or self.main, found)
        return iter(found)

    cdef int _collect(self, region, list found) except -1:
        for part in region.parts:
            for op in self.operators(part):
                found.append(op)
                for inner in self._node(op).regions or ():
                    self._collect(inner, found)
        found.append(region.end)
        return 0

    def preceding(self):
        """The operators before the one in hand, nearest first."""
        return (op for op in reversed(self._sweeping.ops) if id(op) in self._nodes)

    def is_argument(self, name):
        return name in self._arguments

    def is_free(self, op):
        cdef _Node node = self._nodes.get(id(op))
        return node is not None and node.is_free

    def home(self, op):
        return self._node(op).home

    def serial(self, op):
        """Larger for operators that were added later."""
        return self._node(op).serial

    cdef _Node _node(self, op):
        return self._nodes[id(op)]

    def definer(self, name):
        """The operator that gives this value, of whatever kind and wherever it is."""
        cdef _Node node = self._producers.get(name)
        return None if node is None else node.op

    def producer(self, name, *op_types):
        """The free operator beside the one in hand whose main output this is, if it has one of these types."""
        cdef _Node node = self._producer(name, op_types)
        return None if node is None else node.op

    def sole_producer(self, name, *op_types):
        """The same, if one operator alone reads its results, so that it can be merged into that one."""
        cdef _Node node = self._producer(name, op_types)
        if node is None or len(self._readers_of(name)) != 1:
            return None
        for other in node.written:
            if other != name and self.is_needed(other):
                return None
        return node.op

    cdef _Node _producer(self, name, tuple op_types):
        cdef _Node node = self._producers.get(name)
        if node is None or not node.is_free or node.is_faulty or node.home is not self._sweeping:
            return None
        return node if (not op_types or node.op.type in op_types) and node.main_output == name else None

    def readers(self, name):
        return self._readers_of(name).values()

    cpdef bint is_needed(self, name) except -1:
        return len(self._readers_of(name)) > 0

    cdef dict _readers_of(self, name):
        return self._readers.get(name, NO_READERS)

    cpdef constant(self, name):
        tensor = self._constants.get(name)
        return None if tensor is None else array_of(tensor)

    def constant_input(self, op, slot):
        names = op.inputs.get(slot)
        return self.constant(names[0]) if names else None

    def reads_only_constants(self, op):
        for names in op.inputs.values():
            for name in names:
                if name not in self._constants:
                    return False
        return True

    cpdef type(self, name):
        """That of a value which a rule has added comes from its producer, when it is first asked for."""
        cdef list pending = None
        cdef _Node node
        while name not in self._types:
            pending = pending or [name]
            node = self._producers.get(pending[-1])
            if node is None:
                tensor = self._constants.get(pending[-1])
                self._types[pending.pop()] = TensorType() if tensor is None else TensorType.of(tensor)
            elif untyped := [each for each in _names_in(node.op.inputs) if each not in self._types]:
                pending += untyped
            else:
                self.values.infer(node.op)
                self._types.setdefault(pending.pop(), TensorType())
        return self._types[name]

    def shape(self, name):
        """As far as it is known; -1 stands for any size."""
        return self.type(name).dims

    def rank(self, name):
        return self.type(name).rank

    def is_float32(self, name):
        return self.type(name).dtype == FLOAT32

    def forward(self, name, source):
        """For a rule to return when `name` is just `source`."""
        cdef _Node reader
        for reader in self._readers.pop(name, NO_READERS):
            slots = reader.op.inputs.items()
            reader.op.inputs = {slot: [source if each == name else each for each in names] for slot, names in slots}
            self._add_reader(source, reader)
        return []

    def adopt(self, added, home):
        """Count operators as readers before the rule returns them, so that no edit takes their inputs for dead."""
        for op in added:
            self._link(op, home, None)

    def move(self, op, region):
        """To the end of `region`. It leaves its old place when that region is next given its `ops`."""
        region.ops.append(op)
        self._node(op).home = region

    def sweep(self, rewrites_for):
        """Offer each operator in running order, after those in its regions. What replaces one is offered in turn.

        `rewrites_for(op)` is asked once for each type. The first of its rewrites that does not decline is taken.
        """
        self._sweep(self.main, rewrites_for, {})

    cdef int _sweep(self, region, rewrites_for, dict by_type) except -1:
        cdef _Node node
        cdef list pending
        for part in region.parts:
            pending, part.ops = part.ops[::-1], []
            while pending:
                op = pending.pop()
                node = self._nodes.get(id(op))
                if node is None:
                    continue
                for inner in node.regions or ():
                    self._sweep(inner, rewrites_for, by_type)
                self._sweeping = part
                replacement = self._offer(node, rewrites_for, by_type)
                if replacement is None:
                    part.ops.append(op)
                else:
                    self._replace(node, replacement, part)
                    pending.extend(replacement[::-1])
            part.ops = self.operators(part)
        return 0

    cdef _offer(self, _Node node, rewrites_for, dict by_type):
        op = node.op
        if (node.is_faulty or not node.is_free) and op.type not in ("loop", "branch"):
            return None
        if op.type not in by_type:
            by_type[op.type] = rewrites_for(op)
        for rewrite in by_type[op.type]:
            try:
                replacement = rewrite(self, op)
            except FAULTS as fault:
                # Either the operator is malformed or the rule is wrong. Neither may pass unseen.
                raise Error(f"cannot optimize operator {op.type} ({rewrite.__name__}): {describe(fault)}") from fault
            if replacement is not None:
                return replacement
        return None

    cdef int _replace(self, _Node node, replacement, home) except -1:
        """A loop or a branch is edited in place, and is among its own replacements."""
        cdef list sources = self._unlink(node) if node.is_free else []
        for new in replacement:
            if id(new) not in self._nodes:
                self._link(new, home, None)
        return self._remove_if_dead(sources)

    def remove_if_dead(self, candidates):
        self._remove_if_dead([self._node(op) for op in candidates if id(op) in self._nodes])

    cdef int _remove_if_dead(self, list pending) except -1:
        cdef _Node node
        while pending:
            node = pending.pop()
            if node.is_free and not any([self.is_needed(name) for name in node.written]):
                pending += self._unlink(node)
        return 0

    def remove(self, dead):
        """Free operators whose results only other dead ones read."""
        for op in dead:
            if self.is_free(op):
                self._unlink(self._node(op))

    def _set_inputs(self, changes):
        """Each is (operator, slot, names)."""
        cdef list sources = []
        for op, slot, names in changes:
            sources += self._stop_reading(self._node(op))
            op.inputs[slot] = names
            for name in _names_in(op.inputs):
                self._add_reader(name, self._node(op))
        self._remove_if_dead(sources)

    def _set_results(self, op, names):
        self._stop_producing(self._node(op), op.output("Out"))
        op.outputs["Out"] = names
        self._producers.update(dict.fromkeys(names, self._node(op)))

    def _set_regions(self, op, list regions):
        self._node(op).regions = regions

    def _forget(self, op):
        """Take out a branch that reads and gives nothing any more."""
        del self._nodes[id(op)]

    cdef int _link_region(self, region, dict regions, set faulty) except -1:
        cdef _Node node
        self._arguments.update(region.arguments)
        for op in region.ops:
            node = self._link(op, region, regions.get(id(op)))
            node.is_faulty = id(op) in faulty
            for inner in node.regions or ():
                self._link_region(inner, regions, faulty)
        self._link(region.end, region, None)
        return 0

    cdef _Node _link(self, op, home, list regions):
        cdef _Node node = _Node.__new__(_Node)
        node.op, node.home, node.regions, node.serial = op, home, regions, self._added
        self._nodes[id(op)] = node
        self._added += 1
        if op.type == "fetch":
            # The yield of the main region stands for it.
            return node
        cdef list inputs = _names_in(op.inputs)
        cdef list outputs = own_writes(op) if op.type in KEEP_STATISTICS else _names_in(op.outputs)
        for name in inputs:
            self._add_reader(name, node)
        for name in outputs:
            self._producers[name] = node
        known = (registry.get(op.type) or _find(op.type)) if outputs and regions is None else None
        if known and known.pure and not op.attrs.get(RUN_ONCE) and self._mutable.isdisjoint(inputs + outputs):
            node.is_free, node.main_output, node.written = True, result_of(op), outputs
        return node

    cdef int _add_reader(self, name, _Node node) except -1:
        cdef dict readers = self._readers.get(name)
        if readers is None:
            readers = self._readers[name] = {}
        readers[node] = node.op
        return 0

    cdef list _unlink(self, _Node node):
        """Takes out a free operator, and returns the producers of its inputs."""
        node.is_free = False
        del self._nodes[id(node.op)]
        self._stop_producing(node, node.written)
        return self._stop_reading(node)

    cdef int _stop_producing(self, _Node node, names) except -1:
        for name in names:
            if self._producers.get(name) is node:
                del self._producers[name]
        return 0

    cdef list _stop_reading(self, _Node node):
        cdef list sources = []
        for name in _names_in(node.op.inputs):
            self._readers_of(name).pop(node, None)
            if name in self._producers:
                sources.append(self._producers[name])
        return sources
