"""What a program says: blocks of operators and variables, in Paddle 2's vocabulary."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from .errors import Error

# Notes that Paddle's Python front end leaves on every operator. They never affect a result.
BOOKKEEPING_ATTRS = frozenset(
    {"op_callstack", "op_device", "op_namescope", "op_role", "op_role_var", "with_quant_attr"}
)
# An operator with this attribute set belongs to the init net.
RUN_ONCE = "run_once"
# In an optimized program: the index of a loop's body, in all of whose turns the operator gives the same results.
LOOP_INVARIANT = "same_throughout_block"


class BlockIndex(int):
    """An attribute value that refers to a block of the same program."""

    __slots__ = ()


class _Desc:
    """A dataclass whose methods are written out, since generating them would take a tenth of the package's import."""

    __slots__ = ()

    def __eq__(self, other: Any) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        compared = [each.name for each in fields(self) if each.compare]  # type: ignore[arg-type]
        return [getattr(self, name) for name in compared] == [getattr(other, name) for name in compared]


@dataclass(init=False, repr=False, eq=False, slots=True)
class VarDesc(_Desc):
    """A variable as declared. A dimension of -1 is set at run time; a shape or dtype of None is unknown."""

    name: str
    shape: tuple[int, ...] | None = None
    dtype: np.dtype | None = None
    persistable: bool = False
    lod_level: int = 0
    kind: str = "lod_tensor"
    # Fields of the file that only saving needs.
    _saved: Any = field(default=None, compare=False)

    def __init__(
        self,
        name: str,
        shape: tuple[int, ...] | None = None,
        dtype: np.dtype | None = None,
        persistable: bool = False,
        lod_level: int = 0,
        kind: str = "lod_tensor",
        _saved: Any = None,
    ) -> None:
        self.name, self.shape, self.dtype = name, shape, dtype
        self.persistable, self.lod_level, self.kind = persistable, lod_level, kind
        self._saved = _saved

    def copy(self) -> VarDesc:
        return VarDesc(self.name, self.shape, self.dtype, self.persistable, self.lod_level, self.kind, self._saved)

    def _texts(self) -> tuple[str, str]:
        """The name and the type."""
        parts = [str(self.dtype) if self.dtype is not None else "?"] if self.kind == "lod_tensor" else [self.kind]
        if self.shape is not None:
            parts[0] += str(list(self.shape))
        if self.lod_level:
            parts.append(f"lod_level={self.lod_level}")
        if self.persistable:
            parts.append("persistable")
        return self.name, " ".join(parts)

    def __repr__(self) -> str:
        return "{}: {}".format(*self._texts())


@dataclass(init=False, repr=False, eq=False, slots=True)
class OpDesc(_Desc):
    """One operator. `inputs` and `outputs` map a slot to its variable names.

    An attribute whose value comes from variables is an input: slot `@axis` for one variable, `@axis[]` for a list.
    """

    type: str
    inputs: dict[str, list[str]] = field(default_factory=dict)
    outputs: dict[str, list[str]] = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)
    # Paddle's AttrType of each attribute as read, since a Python value does not tell int from long.
    _attr_types: dict[str, int] = field(default_factory=dict, compare=False)

    def __init__(
        self,
        type: str,
        inputs: dict[str, list[str]] | None = None,
        outputs: dict[str, list[str]] | None = None,
        attrs: dict[str, Any] | None = None,
        _attr_types: dict[str, int] | None = None,
    ) -> None:
        self.type = type
        self.inputs = {} if inputs is None else inputs
        self.outputs = {} if outputs is None else outputs
        self.attrs = {} if attrs is None else attrs
        self._attr_types = {} if _attr_types is None else _attr_types

    def input(self, slot: str) -> list[str]:
        """The variable names in an input slot; empty if there is no such slot."""
        return self.inputs.get(slot, [])

    def output(self, slot: str) -> list[str]:
        """The variable names in an output slot; empty if there is no such slot."""
        return self.outputs.get(slot, [])

    @property
    def input_names(self) -> list[str]:
        names: list[str] = []
        for slot in self.inputs.values():
            names += slot
        return names

    @property
    def output_names(self) -> list[str]:
        names: list[str] = []
        for slot in self.outputs.values():
            names += slot
        return names

    def copy(self) -> OpDesc:
        """A desc whose slots and attributes can be changed without touching this one."""
        return OpDesc(
            self.type,
            {slot: list(names) for slot, names in self.inputs.items()},
            {slot: list(names) for slot, names in self.outputs.items()},
            dict(self.attrs),
            dict(self._attr_types),
        )

    def _repr_html_(self) -> str:
        from .notebook import op_html

        return op_html(self._texts())

    def _attr_texts(self) -> list[str]:
        return [f"{key}={reprlib.repr(value)}" for key, value in self.attrs.items() if key not in BOOKKEEPING_ATTRS]

    def _texts(self) -> tuple[str, list[str], list[str], list[str]]:
        return self.type, _slot_texts(self.inputs), _slot_texts(self.outputs), self._attr_texts()

    def __repr__(self) -> str:
        attrs = ", ".join(self._attr_texts())
        call = f"{self.type}({_format_slots(self.inputs)}) -> {_format_slots(self.outputs)}"
        return f"{call} {{{attrs}}}" if attrs else call


def _listed(slots: Mapping[str, str | Sequence[str]]) -> dict[str, list[str]]:
    listed: dict[str, list[Any]] = {
        slot: list(names) if isinstance(names, list | tuple) else [names] for slot, names in slots.items()
    }
    for slot, names in listed.items():
        if not all(isinstance(name, str) for name in names):
            raise Error(f"slot {slot} takes variable names; put its values in the scope")
    return listed


def _slot_texts(slots: dict[str, list[str]]) -> list[str]:
    return [f"{slot}: {', '.join(names)}" for slot, names in slots.items() if names]


def _format_slots(slots: dict[str, list[str]]) -> str:
    return ", ".join(
        f"{slot}={names[0]}" if len(names) == 1 else f"{slot}=[{', '.join(names)}]"
        for slot, names in slots.items()
        if names
    )


@dataclass(init=False, repr=False, eq=False, slots=True)
class BlockDesc(_Desc):
    """Operators in running order, and the variables that the block declares."""

    idx: int = 0
    parent_idx: int = -1
    ops: list[OpDesc] = field(default_factory=list)
    vars: list[VarDesc] = field(default_factory=list)

    def __init__(
        self, idx: int = 0, parent_idx: int = -1, ops: list[OpDesc] | None = None, vars: list[VarDesc] | None = None
    ) -> None:
        self.idx, self.parent_idx = idx, parent_idx
        self.ops = [] if ops is None else ops
        self.vars = [] if vars is None else vars

    def find_var(self, name: str) -> VarDesc | None:
        return next((var for var in self.vars if var.name == name), None)

    def append_op(
        self,
        op_type: str,
        /,
        inputs: Mapping[str, str | Sequence[str]],
        outputs: Mapping[str, str | Sequence[str]],
        **attrs: Any,
    ) -> OpDesc:
        """Add an operator at the end, and return it. A slot takes one name or a list of them."""
        self.ops.append(OpDesc(op_type, _listed(inputs), _listed(outputs), attrs))
        return self.ops[-1]

    def copy(self) -> BlockDesc:
        return BlockDesc(self.idx, self.parent_idx, [op.copy() for op in self.ops], [v.copy() for v in self.vars])

    def _repr_html_(self) -> str:
        from .notebook import block_html

        title = f"block {self.idx}" + (f" (in block {self.parent_idx})" if self.parent_idx >= 0 else "")
        return block_html(title, [op._texts() for op in self.ops], [var._texts() for var in self.vars])

    def __repr__(self) -> str:
        return f"<BlockDesc {self.idx}: {len(self.ops)} ops, {len(self.vars)} vars>"

    def __str__(self) -> str:
        parent = f" (in block {self.parent_idx})" if self.parent_idx >= 0 else ""
        lines = [f"block {self.idx}{parent}", *(f"  var {v!r}" for v in self.vars), *(f"  {op!r}" for op in self.ops)]
        return "\n".join(lines)


@dataclass(init=False, repr=False, eq=False, slots=True)
class ProgramDesc(_Desc):
    """The blocks of a program. Block 0 is the entry; its `feed` and `fetch` operators name the model's ends."""

    blocks: list[BlockDesc] = field(default_factory=list)
    version: int = 0
    _op_versions: dict[str, int] = field(default_factory=dict, compare=False)

    def __init__(
        self, blocks: list[BlockDesc] | None = None, version: int = 0, _op_versions: dict[str, int] | None = None
    ) -> None:
        self.blocks, self.version = [] if blocks is None else blocks, version
        self._op_versions = {} if _op_versions is None else _op_versions

    @property
    def input_names(self) -> list[str]:
        return [name for op in self._ends("feed") for name in op.output("Out")]

    @property
    def output_names(self) -> list[str]:
        return [name for op in self._ends("fetch") for name in op.input("X")]

    def _ends(self, op_type: str) -> list[OpDesc]:
        ends = [op for op in self.blocks[0].ops if op.type == op_type]
        if not all(isinstance(op.attrs.get("col", 0), int | np.integer) for op in ends):
            raise Error(f"attribute col of a {op_type} operator is not an integer")
        return sorted(ends, key=lambda op: op.attrs.get("col", 0))

    def copy(self) -> ProgramDesc:
        return ProgramDesc([block.copy() for block in self.blocks], self.version, dict(self._op_versions))

    def _repr_html_(self) -> str:
        from .notebook import code, variables_html

        if not self.blocks:
            return code(repr(self))
        parts = []
        for role, names in (("input", self.input_names), ("output", self.output_names)):
            ends = [self.blocks[0].find_var(name) or VarDesc(name) for name in names]
            parts.append(variables_html(role, [var._texts() for var in ends]))
        return "".join(parts + [block._repr_html_() for block in self.blocks])

    def __repr__(self) -> str:
        return f"<ProgramDesc: {len(self.blocks)} blocks, {sum(len(block.ops) for block in self.blocks)} ops>"

    def __str__(self) -> str:
        return "\n".join(map(str, self.blocks))
