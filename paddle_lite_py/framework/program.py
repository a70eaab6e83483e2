"""A loaded model."""

from __future__ import annotations

import threading
from collections.abc import Callable

from .descs import ProgramDesc
from .scope import Scope


class Program:
    """A program as saved, its optimized variant, and the scope that holds the weights of both. `Loader` makes one."""

    def __init__(
        self, origin_program: ProgramDesc, scope: Scope, _optimizer: Callable[[ProgramDesc, Scope], ProgramDesc]
    ) -> None:
        self.origin_program = origin_program
        self.scope = scope
        self._optimizer = _optimizer
        self._optimized: ProgramDesc | None = None
        self._lock = threading.Lock()

    @property
    def optimize_program(self) -> ProgramDesc:
        """The fused variant. It is made on first use, from the weights that the scope holds then."""
        with self._lock:
            if self._optimized is None:
                self._optimized = self._optimizer(self.origin_program, self.scope)
            return self._optimized

    def __repr__(self) -> str:
        origin = self.origin_program
        count = sum(len(block.ops) for block in origin.blocks)
        return f"<Program {origin.input_names} -> {origin.output_names}: {len(origin.blocks)} blocks, {count} ops>"
