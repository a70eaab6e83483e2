"""Arrays in, arrays out."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .._native.cell import is_unshared
from .._version import VERSION
from ..formats.loader import ModelPath, assemble
from ..framework import Error, LoDTensor, Program, ProgramDesc
from ..framework.access import array_in, held_by, hold, lod_of, tensor_of
from ..framework.collector import collector_paused
from ..framework.locking import Locking, importing
from ..framework.program import Names
from .executor import Executor
from .feeds import checked_feed, declared_inputs, in_feed_order
from .settings import Runtime, Settings
from .source import PreparedProgram, Source, weights_of

if TYPE_CHECKING:
    from .cache import PackedWeights

# As text, since importing numpy.typing would slow every start.
Feed: TypeAlias = "np.typing.ArrayLike | LoDTensor"
Feeds: TypeAlias = "Mapping[str, Feed] | Sequence[Feed] | np.ndarray | LoDTensor"


class Predictor(Locking):
    """Runs a model, given as a path or a Program. Calls on one predictor take turns; clones run in parallel.

    `inputs` and `outputs` choose the ends as `Program.prune` does. Settings left as None come from `Runtime`.
    With a `cache_dir`, the prepared model is kept in that folder, and processes that use it share one copy.
    """

    def __init__(
        self,
        model: Program | str | os.PathLike[str],
        threads: int | None = None,
        device: str | None = None,
        precision: str | None = None,
        *,
        memory: str | None = None,
        inputs: Names = None,
        outputs: Names = None,
        optimize: bool = True,
        cache_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        settings = Runtime(device, threads, precision, memory, cache_dir=cache_dir)._settings()
        given = model if isinstance(model, Program) else ModelPath(model)
        self._open(Source(given, _listed(inputs), _listed(outputs), bool(optimize)), settings)

    @classmethod
    def _of(cls, source: Source, settings: Settings) -> Predictor:
        predictor = cls.__new__(cls)
        predictor._open(source, settings)
        return predictor

    @collector_paused()
    def _open(self, source: Source, settings: Settings) -> None:
        self._packed: PackedWeights | None = None
        self._packed_generation = 0
        if settings.cache_dir is None:
            self._program = source.program()
            self._executor = Executor._private(self._program, source.optimize, settings)
        else:
            self._open_cached(source, settings)
        origin = self._program.origin_program
        self._inputs = declared_inputs(origin)
        self._outputs = origin.output_names
        self._new_lock()

    def _open_cached(self, source: Source, settings: Settings) -> None:
        with importing:
            from . import cache

        cached = cache.cached_program(source, settings)
        self._program = cached.program
        self._executor = Executor._private(self._program, source.optimize, settings)
        # What is prepared for another device lies in that device's memory.
        if cached.entry is not None and settings.device == "cpu":
            self._packed = cache.PackedWeights(cached.entry, cached.stored, self._executor._context.prepared)

    def _share_packed_weights(self) -> None:
        if self._packed is None:
            return
        self._packed.share()
        if self._packed_generation != self._packed.generation:
            self._packed_generation = self._packed.generation
            self._executor._drop_operators()
            self._packed.release_memory()

    @property
    def settings(self) -> Settings:
        """The `device`, `threads`, `precision`, `memory` and `cache_dir` that it runs with."""
        return self._executor.settings

    @property
    def precision(self) -> str:
        """What its products really run in: "float32", "bfloat16", "float16" or "int8".

        "bfloat16 weights" and "int8 weights" are float32 arithmetic on weights that are read in that form.
        """
        from .precision import precision_in_use

        return precision_in_use(self._executor._desc, self.settings, self._executor._context)

    @property
    def input_names(self) -> list[str]:
        return [var.name for var in self._inputs]

    @property
    def output_names(self) -> list[str]:
        return list(self._outputs)

    @property
    def prepared_bytes(self) -> int:
        """The size of the weights packed so far, which clones share."""
        return self._executor.prepared_bytes

    def run_init(self, shapes: Mapping[str, Sequence[int]] | None = None) -> None:
        """Pack weights now, not in the first run. `shapes` is for the inputs whose shapes the model leaves open."""
        with self._lock:
            self._executor.run_init(shapes)
            self._share_packed_weights()

    def clone(self) -> Predictor:
        """A predictor with memory and threads of its own, which shares this one's weights."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._executor = self._executor._clone()
        twin._new_lock()
        return twin

    __copy__ = clone

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels as its program, its weights and its settings, so the other side needs no model files."""
        origin, scope = self._program.origin_program, self._program.scope
        if isinstance(self._program, PreparedProgram):
            optimized = self._program.optimize_program
            return _rebuild_prepared, (VERSION, origin, optimized, weights_of(optimized, scope), self.settings)
        return _rebuild, (origin, weights_of(origin, scope), self.settings, self._executor._optimize)

    def run(self, feeds: Feeds = (), *more: Feed) -> list[np.ndarray]:
        """Take the inputs by name in a dict, or in feed order. The arrays that come back are the caller's."""
        return [np.asarray(tensor) for tensor in self.run_tensors([feeds, *more] if more else feeds)]  # type: ignore[list-item]

    def run_tensors(self, feeds: Feeds = ()) -> list[LoDTensor]:
        """As `run`, but the outputs keep their LoD."""
        values = in_feed_order(self.input_names, feeds)
        tensors = [checked_feed(var, value) for var, value in zip(self._inputs, values, strict=True)]
        variables = [self._executor.scope.var(var.name) for var in self._inputs]
        with self._lock:
            try:
                for variable, tensor in zip(variables, tensors, strict=True):
                    hold(variable, tensor)
                self._executor.run_block(0)
                outputs = self._take_outputs()
            except MemoryError as error:
                raise Error(f"out of memory: {error}") from None
            finally:
                for variable in variables:
                    hold(variable, None)
            self._share_packed_weights()
        return outputs

    def _take_outputs(self) -> list[LoDTensor]:
        """An array that only the output can reach is handed over. Any other may be a view of an input or a weight."""
        executor, results = self._executor, []
        variables = [executor.scope.find_var(name) for name in self._outputs]
        handed_over = set()
        for name, variable in zip(self._outputs, variables, strict=True):
            array = array_in(variable)
            if variable is None or array is None:
                raise Error(f"the model left no tensor in its output {name!r}")
            outlasts_run = name in executor._state or name in executor._constants
            if is_unshared(array) and variable not in handed_over and not outlasts_run:
                handed_over.add(variable)
            else:
                array = array.copy()
            results.append(tensor_of(array, lod_of(held_by(variable))))
        for variable in handed_over:
            hold(variable, None)
        return results


def _listed(names: Names) -> list[str] | None:
    if names is None:
        return None
    return [names] if isinstance(names, str) else list(names)


def _rebuild(desc: ProgramDesc, weights: dict[str, LoDTensor], settings: Settings, optimize: bool) -> Predictor:
    return Predictor(assemble(desc, weights), **vars(settings), optimize=optimize)


def _rebuild_prepared(
    version: str, ends: ProgramDesc, optimized: ProgramDesc, weights: dict[str, LoDTensor], settings: Settings
) -> Predictor:
    if version != VERSION:
        raise Error(f"a predictor with a cache_dir was pickled by version {version}, and this is {VERSION}")
    return Predictor(PreparedProgram(ends, optimized, assemble(optimized, weights).scope), **vars(settings))
