"""Arrays in, arrays out."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..formats import Loader
from ..framework import Error, LoDTensor, Program
from ..framework.locking import Locking, importing
from ..framework.pruning import Names
from .executor import Executor
from .feeds import checked_feed, declared_inputs, in_feed_order
from .settings import Runtime, Settings

Feed = ArrayLike | LoDTensor
Feeds = Mapping[str, Feed] | Sequence[Feed] | np.ndarray | LoDTensor


class Predictor(Locking):
    """Runs a model, given as a path or a Program. Calls on one predictor take turns; clones run in parallel.

    `inputs` and `outputs` choose the ends as `Program.prune` does. Settings left as None come from `Runtime`.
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
    ) -> None:
        settings = Runtime(device, threads, precision, memory)._settings()
        self._program = model if isinstance(model, Program) else Loader().load(model)
        if inputs is not None or outputs is not None:
            self._program = self._program.prune(inputs, outputs)
        origin = self._program.origin_program
        self._inputs = declared_inputs(origin)
        self._outputs = origin.output_names
        self._executor = Executor._private(self._program, optimize, settings)
        self._new_lock()

    @property
    def settings(self) -> Settings:
        """The `device`, `threads`, `precision` and `memory` that it runs with."""
        return self._executor.settings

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

    def clone(self) -> Predictor:
        """A predictor with memory and threads of its own, which shares this one's weights."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._executor = self._executor._clone()
        twin._new_lock()
        return twin

    __copy__ = clone

    def __reduce__(self) -> tuple[Any, ...]:
        with importing:
            from .pickling import rebuild, weights_of

        program = self._program
        return rebuild, (program.origin_program, weights_of(program), self.settings, self._executor._optimize)

    def run(self, feeds: Feeds = (), *more: Feed) -> list[np.ndarray]:
        """Take the inputs by name in a dict, or in feed order. The arrays that come back are the caller's."""
        return [np.asarray(tensor) for tensor in self.run_tensors([feeds, *more] if more else feeds)]  # type: ignore[list-item]

    def run_tensors(self, feeds: Feeds = ()) -> list[LoDTensor]:
        """As `run`, but the outputs keep their LoD."""
        values = in_feed_order(self.input_names, feeds)
        tensors = [checked_feed(var, value) for var, value in zip(self._inputs, values, strict=True)]
        scope = self._executor.scope
        with self._lock:
            try:
                for var, tensor in zip(self._inputs, tensors, strict=True):
                    scope.var(var.name)._value = tensor
                self._executor.run_block(0)
                return self._take_outputs()
            except MemoryError as error:
                raise Error(f"out of memory: {error}") from None
            finally:
                self._executor._context.fresh_arrays = []
                for tensor in tensors:
                    tensor._array = None

    def _take_outputs(self) -> list[LoDTensor]:
        """An array that the last segment allocated is handed over. Any other may be a view of an input or a weight."""
        scope, fresh = self._executor.scope, set(map(id, self._executor._context.fresh_arrays))
        handed_over: dict[int, list[np.ndarray]] = {}
        results = []
        for name in self._outputs:
            variable = scope.find_var(name)
            held = variable._value if variable else None
            if not isinstance(held, LoDTensor) or held._array is None:
                raise Error(f"the model left no tensor in its output {name!r}")
            array = held._array
            siblings = handed_over.setdefault(id(array if array.base is None else array.base), [])
            if id(array) not in fresh or (siblings and any(np.may_share_memory(array, each) for each in siblings)):
                array = array.copy()
            else:
                siblings.append(array)
            results.append(result := LoDTensor(array))
            result._lod = held._lod
        return results
