"""Paddle's `paddle.inference` interface, over Predictor."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from . import runtime
from .formats import Loader
from .framework import Error, LoD, LoDTensor

__all__ = ["Config", "Predictor", "Tensor", "create_predictor"]


class Config:
    """Which model to load, and how to run it: `Config(folder)` or `Config(program_file, params_file)`."""

    def __init__(self, model: str | os.PathLike[str] = "", params: str | os.PathLike[str] | None = None) -> None:
        self.set_model(model, params)
        self._optimize = True
        self._threads: int | None = None
        self._device: str | None = None

    def set_model(self, model: str | os.PathLike[str], params: str | os.PathLike[str] | None = None) -> None:
        self._model, self._params = os.fspath(model), os.fspath(params or "")

    def switch_ir_optim(self, x: bool = True) -> None:
        self._optimize = bool(x)

    def ir_optim(self) -> bool:
        return self._optimize

    def set_cpu_math_library_num_threads(self, threads: int) -> None:
        self._threads = max(threads, 1)

    def enable_use_gpu(self, memory_pool_init_size_mb: int, device_id: int = 0) -> None:
        """Run on the OpenCL device of that number. Memory is taken as it is needed, whatever the pool's size."""
        self._device = f"opencl:{device_id}"

    def disable_gpu(self) -> None:
        self._device = "cpu"

    def _accept_hint(self, *args: object, **kwargs: object) -> None:
        """A hint to Paddle that cannot change an answer."""

    delete_pass = disable_glog_info = disable_mkldnn = enable_mkldnn = _accept_hint
    enable_memory_optim = set_mkldnn_cache_capacity = switch_use_feed_fetch_ops = _accept_hint


class Tensor:
    """A handle on one input or output. It stays valid across runs."""

    def __init__(self, name: str, tensors: dict[str, LoDTensor]) -> None:
        self._name, self._tensors = name, tensors
        self._shape: list[int] = []

    def name(self) -> str:
        return self._name

    def reshape(self, shape: Sequence[int]) -> None:
        """Announce a shape. As in Paddle, `copy_from_cpu` then sets the array's own."""
        self._shape = list(shape)

    def shape(self) -> list[int]:
        tensor = self._tensors[self._name]
        return self._shape if tensor._array is None else tensor.shape()

    def copy_from_cpu(self, data: ArrayLike) -> None:
        self._tensors[self._name].set(data)

    def copy_to_cpu(self) -> np.ndarray:
        array = self._tensors[self._name]._array
        if array is None:
            raise Error(f"{self._name!r} has no value yet")
        return array.copy()

    def lod(self) -> LoD:
        return self._tensors[self._name].lod()

    def set_lod(self, lod: Iterable[Iterable[int]]) -> None:
        try:
            self._tensors[self._name].set_lod(lod)
        except Error as error:
            raise Error(f"input {self._name!r}: {error}") from None


class Predictor:
    """Set the input handles, call `run`, read the output handles. Give each thread a `clone()`."""

    def __init__(self, config: Config) -> None:
        if not config._model:
            raise Error("the Config names no model")
        program = Loader().load(config._model, config._params or None)
        self._adopt(runtime.Predictor(program, config._threads, config._device, optimize=config._optimize))

    def _adopt(self, predictor: runtime.Predictor) -> None:
        self._predictor = predictor
        self._inputs = {name: LoDTensor() for name in predictor.input_names}
        self._outputs = {name: LoDTensor() for name in predictor.output_names}

    def get_input_names(self) -> list[str]:
        return list(self._predictor.input_names)

    def get_output_names(self) -> list[str]:
        return list(self._predictor.output_names)

    def get_input_handle(self, name: str) -> Tensor:
        return _handle("input", name, self._inputs)

    def get_output_handle(self, name: str) -> Tensor:
        return _handle("output", name, self._outputs)

    def run(self) -> bool:
        results = self._predictor.run_tensors({n: t for n, t in self._inputs.items() if t._array is not None})
        self._outputs.update(zip(self._predictor.output_names, results, strict=True))
        return True

    def clone(self) -> Predictor:
        twin = copy.copy(self)
        twin._adopt(self._predictor.clone())
        return twin

    def try_shrink_memory(self) -> int:
        """Clients call this after every run, so it frees nothing: the arena is reused by the next one."""
        return 0


def _handle(role: str, name: str, tensors: dict[str, LoDTensor]) -> Tensor:
    if name not in tensors:
        raise Error(f"the model has no {role} {name!r}; its {role}s are {list(tensors)}")
    return Tensor(name, tensors)


def create_predictor(config: Config) -> Predictor:
    return Predictor(config)
