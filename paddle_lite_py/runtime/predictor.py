"""Arrays in, arrays out."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..formats import Loader
from ..framework import Error, LoDTensor, Program, VarDesc
from .executor import Executor
from .feeds import checked_feed


class Predictor:
    def __init__(
        self, model: Program | str | os.PathLike[str], *, threads: int | None = None, optimize: bool = True
    ) -> None:
        program = model if isinstance(model, Program) else Loader().load(model)
        origin = program.origin_program
        self.input_names, self.output_names = origin.input_names, origin.output_names
        self._inputs = [origin.blocks[0].find_var(name) or VarDesc(name) for name in self.input_names]
        self._executor = Executor(program, optimize, threads=threads, scope=program.scope.new_scope())

    def run(self, feeds: Any) -> list[np.ndarray]:
        return [np.asarray(tensor) for tensor in self.run_tensors(feeds)]

    def run_tensors(self, feeds: Any) -> list[LoDTensor]:
        scope = self._executor.scope
        values = [feeds[name] for name in self.input_names] if isinstance(feeds, Mapping) else feeds
        for var, value in zip(self._inputs, values, strict=True):
            scope.var(var.name)._value = checked_feed(var, value)
        self._executor.run_block(0)
        results = [scope.find_var(name).get_tensor() for name in self.output_names]
        return [LoDTensor(np.array(tensor), tensor._lod) for tensor in results]
