"""The calls that surround inference: devices, flags, modes and the installation check. Private."""

from __future__ import annotations

import contextlib
import importlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from .. import __version__
from ..framework import Error, Program
from ..runtime import Predictor
from .unavailable import refusal

# Clients compare this to choose their calls. Those of Paddle 3.0 are accepted, with those of earlier versions.
VERSION = "3.0.0"

_PIR_FLAG = "FLAGS_enable_pir_api"
# Flags and the mode are remembered for whoever asks. Neither changes how a model runs.
_flags: dict[str, Any] = {_PIR_FLAG: os.environ.get(_PIR_FLAG, "1").lower() not in ("0", "false")}
_dynamic_mode = True


class CPUPlace:
    def __repr__(self) -> str:
        return "Place(cpu)"


class ParallelEnv:
    """One process. Toolkits' loggers ask, so that only the first process prints."""

    rank = local_rank = device_id = dev_id = 0
    world_size = nranks = 1


def ignore(*args: object, **kwargs: object) -> None:
    """Stands for a call that has no bearing on an exported model."""


@contextlib.contextmanager
def ignore_within(*args: object, **kwargs: object) -> Iterator[None]:
    """The same, for a `with` block or a decorator."""
    yield


def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """Fluid's also decorates without brackets."""
    return ignore_within() if function is None else function


def no(*args: object, **kwargs: object) -> bool:
    return False


def set_device(device: str | CPUPlace) -> CPUPlace:
    if not isinstance(device, CPUPlace) and str(device).lower() != "cpu":
        raise Error(refusal(f"paddle.set_device({device!r})"))
    return CPUPlace()


def cpu_places(device_count: int | None = None) -> list[CPUPlace]:
    return [CPUPlace() for _ in range(device_count or 1)]


def set_flags(flags: Mapping[str, Any]) -> None:
    if not isinstance(flags, Mapping):
        raise Error(f"set_flags takes a dict; got {flags!r}")
    _flags.update(flags)


def get_flags(flags: str | Iterable[str]) -> dict[str, Any]:
    """A flag that was never set is off."""
    names = [flags] if isinstance(flags, str) else flags
    return {name: _flags.get(name, False) for name in names}


def use_pir_api() -> bool:
    return bool(_flags[_PIR_FLAG])


def enable_static() -> None:
    global _dynamic_mode
    _dynamic_mode = False


def disable_static(place: object = None) -> None:
    global _dynamic_mode
    _dynamic_mode = True


def in_dynamic_mode() -> bool:
    return _dynamic_mode


def try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    return importlib.import_module(module_name)


def show_version() -> None:
    print(f"full_version: {VERSION}\npaddle_lite_py: {__version__}")


def run_check() -> None:
    """Run a small model on the compiled kernels, and check its answer."""
    program = Program()
    program.origin_program.blocks[0].append_op("matmul_v2", {"X": "x", "Y": "x"}, {"Out": "y"})
    matrix = np.array([[1, 2], [3, 4]], np.float32)
    (square,) = Predictor(program, inputs=["x"], outputs=["y"]).run(matrix)
    if not np.array_equal(square, matrix @ matrix):
        raise Error(f"the check model squared {matrix.tolist()} to {square.tolist()}")
    print(f"paddle_lite_py {__version__} works. It stands in for Paddle {VERSION}, for inference only.")
