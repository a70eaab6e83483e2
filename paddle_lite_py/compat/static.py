"""`load_inference_model` and `Executor.run`, in their static and Fluid forms. Private."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import framework
from ..framework import Error, VarDesc
from ..inference import _Path
from ..runtime import Predictor, Runtime
from .environment import ignore
from .loading import load_program
from .sequences import LoDTensor
from .unavailable import Partial, refusal


class Scope(Partial):
    """Scripts use scopes to keep models' weights apart. Here each program has its own, so a scope holds nothing."""

    _paddle_name = "paddle.static.Scope"


class Block(Partial):
    _paddle_name = "paddle.static.Block"

    def __init__(self, variables: list[VarDesc]) -> None:
        self.vars = {var.name: var for var in variables}

    def var(self, name: str) -> VarDesc:
        if name not in self.vars:
            raise Error(f"the program has no variable {name!r}")
        return self.vars[name]

    def has_var(self, name: str) -> bool:
        return name in self.vars


class Program(Partial):
    """A loaded model. Without one it is empty, as the default programs are, since nothing here can add to them."""

    _paddle_name = "paddle.static.Program"

    def __init__(self, model: framework.Program | None = None) -> None:
        self._model = model
        self._block = Block(model.origin_program.blocks[0].vars if model else [])
        self._settings = Runtime.current()
        self._whole = Predictor(model) if model else None
        self._parts: dict[tuple[str, ...], Predictor] = {}

    def global_block(self) -> Block:
        return self._block

    def list_vars(self) -> list[VarDesc]:
        return list(self._block.vars.values())

    def clone(self, for_test: bool = False) -> Program:
        """It cannot be edited, so it serves as its own copy."""
        return self

    def _predictor_of(self, outputs: list[str]) -> Predictor:
        """Variables from the middle of the model need a predictor that keeps them."""
        assert self._model and self._whole
        if set(outputs) <= set(self._whole.output_names):
            return self._whole
        key = tuple(sorted(set(outputs)))
        if key not in self._parts:
            with Runtime(**vars(self._settings)):
                self._parts[key] = Predictor(self._model, outputs=key)
        return self._parts[key]


class CompiledProgram(Partial):
    """Every program is optimized as it loads, so this only wraps one."""

    _paddle_name = "paddle.static.CompiledProgram"

    def __init__(self, program_or_graph: Program, build_strategy: object = None) -> None:
        self._program = program_or_graph


class Executor(Partial):
    _paddle_name = "paddle.static.Executor"

    def __init__(self, place: object = None) -> None:
        self.place = place

    def run(
        self,
        program: Program | CompiledProgram | None = None,
        feed: Any = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        return_merged: bool = True,
        use_prune: bool = False,
    ) -> list[Any]:
        """Return the variables of `fetch_list` in its order, or else all of the model's outputs."""
        if isinstance(program, CompiledProgram):
            program = program._program
        if not isinstance(program, Program) or program._whole is None:
            if feed or fetch_list or not isinstance(program, Program | None):
                raise Error(refusal("Executor.run of a program that load_inference_model did not give"))
            return []
        names = _fetched_names(fetch_list) or program._whole.output_names
        predictor = program._predictor_of(names)
        feeds = _needed_feeds(feed, predictor.input_names, program._whole.input_names)
        results = dict(zip(predictor.output_names, predictor.run_tensors(feeds), strict=True))
        if return_numpy:
            return [_as_array(name, results[name]) for name in names]
        return [LoDTensor(results[name], results[name].lod()) for name in names]

    close = ignore


def _fetched_names(fetch_list: Any) -> list[str]:
    if fetch_list is None:
        return []
    if isinstance(fetch_list, str):
        return [fetch_list]
    if isinstance(fetch_list, VarDesc):
        return [fetch_list.name]
    if not isinstance(fetch_list, list | tuple):
        raise Error(f"fetch_list holds variables or their names; got a {type(fetch_list).__name__}")
    return [name for entry in fetch_list for name in _fetched_names(entry)]


def _needed_feeds(feed: Any, needed: list[str], inputs: list[str]) -> dict[str, Any]:
    # A list has a feed for each device.
    if isinstance(feed, list | tuple) and len(feed) == 1:
        feed = feed[0]
    if feed is None:
        feed = {}
    if not isinstance(feed, Mapping):
        raise Error(f"feed is a dict from the names {inputs} to arrays; got a {type(feed).__name__}")
    if unknown := [name for name in feed if name not in inputs]:
        warnings.warn(f"the feeds {unknown} are ignored; the model's inputs are {inputs}", stacklevel=3)
    return {name: feed[name] for name in needed if name in feed}


def _as_array(name: str, result: framework.LoDTensor) -> np.ndarray:
    if result.lod():
        raise Error(f"{name!r} has a LoD, which an array cannot hold; pass return_numpy=False")
    return np.asarray(result)


def load_inference_model(
    path_prefix: _Path | None,
    executor: Executor | None = None,
    *,
    model_filename: str | bytes | None = None,
    params_filename: str | bytes | None = None,
) -> list[Any]:
    """Return the program, the names of its inputs, and its output variables."""
    model = load_program(path_prefix, model_filename, params_filename)
    program = Program(model)
    outputs = [program.global_block().var(name) for name in model.origin_program.output_names]
    return [program, list(model.origin_program.input_names), outputs]


def load_fluid_model(
    dirname: _Path | None,
    executor: Executor | None = None,
    model_filename: str | bytes | None = None,
    params_filename: str | bytes | None = None,
) -> list[Any]:
    """`fluid.io.load_inference_model`."""
    return load_inference_model(dirname, executor, model_filename=model_filename, params_filename=params_filename)
