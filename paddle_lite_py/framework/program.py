"""A model: its description and its weights."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol

from .collector import collector_paused
from .dataflow import check_blocks
from .descs import BlockDesc, OpDesc, ProgramDesc
from .errors import Error
from .locking import Locking, importing
from .scope import Scope

Names = str | Sequence[str] | None


class Services(Protocol):
    """What a Program needs from the layers that are built on this one."""

    def optimize(self, origin: ProgramDesc, scope: Scope) -> ProgramDesc: ...
    def to_bytes(self, program: Program) -> tuple[bytes, bytes]: ...
    def save(self, program: Program, prefix: str, overwrite: bool) -> list[Path]: ...
    def call(self, program: Program, values: tuple[Any, ...], named: dict[str, Any]) -> Any: ...


class Program(Locking):
    """A program as saved, its optimized variant, and the scope that holds the weights of both.

    `Loader` and `express.build` make one. `Program()` has one empty block, to which operators can be appended.
    """

    _services: ClassVar[Services]

    def __init__(self, origin_program: ProgramDesc | None = None, scope: Scope | None = None) -> None:
        self.origin_program = ProgramDesc([BlockDesc()]) if origin_program is None else origin_program
        self.scope = Scope() if scope is None else scope
        self._optimized: ProgramDesc | None = None
        self._optimized_from: list[OpDesc] = []
        self._new_lock()

    @property
    def optimize_program(self) -> ProgramDesc:
        """The fused variant, made from the weights that the scope holds on first use.

        It is made again when operators have been added, removed or replaced.
        """
        with self._lock, collector_paused():
            ops = [op for block in self.origin_program.blocks for op in block.ops]
            if self._optimized is None or list(map(id, ops)) != list(map(id, self._optimized_from)):
                self._optimized = self._services.optimize(self.origin_program, self.scope)
                self._optimized_from = ops
            return self._optimized

    def prune(self, inputs: Names = None, outputs: Names = None) -> Program:
        """The part that computes `outputs` from `inputs`, which may be any variables of block 0. Weights are shared.

        By default the outputs are the model's, and the inputs are those of the model's that the outputs need.
        """
        with importing:
            from .pruning import prune

        return Program(*prune(self.origin_program, self.scope, inputs, outputs))

    def to_bytes(self) -> tuple[bytes, bytes]:
        """The contents of a .pdmodel and a .pdiparams, for Paddle 2.6 or `Loader.load_bytes`."""
        self._check_savable()
        return self._services.to_bytes(self)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> list[Path]:
        """Write a model that Paddle 2.6 loads, and return its files. `path` is a folder, or ends in .pdmodel.

        `overwrite` replaces the model that `path` holds, in any format. If the save fails or is killed, `path` still
        loads the old model.
        """
        self._check_savable()
        text = os.fspath(path)
        return self._services.save(self, text if text.endswith(".pdmodel") else os.path.join(text, ""), overwrite)

    def _check_savable(self) -> None:
        check_blocks(self.origin_program)
        if not self.origin_program.output_names:
            raise Error("the program has no outputs; name its ends with prune(inputs, outputs), and save that")
        for name in self.origin_program.input_names:
            if getattr(self.origin_program.blocks[0].find_var(name), "shape", None) is None:
                raise Error(f"a file must give the rank of input {name!r}; set the shape in its VarDesc")

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        """Apply the model to expressions, in feed order or by name. Several outputs come back as a list."""
        return self._services.call(self, values, named)

    def _repr_html_(self) -> str:
        return self.origin_program._repr_html_()

    def __repr__(self) -> str:
        origin = self.origin_program
        count = sum(len(block.ops) for block in origin.blocks)
        return f"<Program {origin.input_names} -> {origin.output_names}: {len(origin.blocks)} blocks, {count} ops>"
