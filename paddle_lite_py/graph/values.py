"""The names of a graph's values, with their types and, for constants, their data."""

from __future__ import annotations

import numpy as np

from .._native.propagation import Rules
from .._native.typed import TensorType
from ..framework import LoD, LoDTensor, OpDesc, ProgramDesc, Scope, dataflow
from ..framework.access import hold, tensor_of


class Values:
    def __init__(
        self, program: ProgramDesc, scope: Scope, rules: Rules, constants: dict[str, LoDTensor], mutable: set[str]
    ) -> None:
        self.program, self._scope, self._rules, self.mutable = program, scope, rules, mutable
        self.declared = {var.name: var for block in reversed(program.blocks) for var in block.vars}
        self.types: dict[str, TensorType] = {}
        # The variables that can be seen after a run. The main region yields their values.
        self.visible: list[str] = []
        self.constants = constants
        self._stored = set(self.constants)
        self._taken = set(self.declared)
        for op in (op for block in program.blocks for op in block.ops):
            self._taken.update(*op.inputs.values(), *op.outputs.values())
        self._serial = 0

    def is_original(self, name: str) -> bool:
        return name in self._taken

    def new_name(self, like: str) -> str:
        while True:
            self._serial += 1
            name = f"{like.partition('@')[0]}@{self._serial}"
            if name not in self._taken and self._scope.find_var(name) is None:
                return name

    def new_constant(self, like: str, array: np.ndarray, lod: LoD) -> str:
        name = self.new_name(like)
        self.constants[name] = tensor_of(np.asarray(array, order="C"), lod)
        return name

    def infer(self, op: OpDesc) -> None:
        """Give types to those results of a new operator that have none."""
        written = dataflow.own_writes(op)
        for name, found in self._rules.apply(op, self.types.__getitem__, written, {}).results.items():
            self.types.setdefault(name, found)

    def store_constants(self, used: set[str]) -> list[str]:
        """Put the new constants that are still in use into the scope, and return their names."""
        names = [name for name in self.constants if name in used and name not in self._stored]
        for name in names:
            hold(self._scope.var(name), self.constants[name])
        return names
