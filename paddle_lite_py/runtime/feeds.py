"""Check what a caller feeds against what the model declares."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..framework import Error, LoDTensor, ProgramDesc, VarDesc
from ..framework.access import lod_of, tensor_of
from ..framework.dtypes import from_bfloat16_bits, is_bfloat16

# Grey, RGB and RGBA.
_COLOUR_CHANNELS = (1, 3, 4)


def declared_inputs(program: ProgramDesc) -> list[VarDesc]:
    declared = {var.name: var for var in reversed(program.blocks[0].vars)}
    return [declared.get(name) or VarDesc(name) for name in program.input_names]


def in_feed_order(names: list[str], feeds: Any) -> Sequence[Any]:
    """`feeds` is a mapping by name, a list in order, or the one value."""
    if isinstance(feeds, Mapping):
        if feeds.keys() != (expected := set(names)):
            if unknown := [name for name in feeds if name not in expected]:
                raise Error(f"the model has no input {unknown[0]!r}; its inputs are {names}")
            missing = next(name for name in names if name not in feeds)
            raise Error(f"input {missing!r} is missing; the model's inputs are {names}")
        return [feeds[name] for name in names]
    values = feeds if isinstance(feeds, list | tuple) else [feeds]
    if len(values) != len(names):
        raise Error(f"got {len(values)} inputs; the model takes {len(names)}: {names}")
    return values


def checked_feed(var: VarDesc, value: Any) -> LoDTensor:
    """`value` as a tensor of the declared dtype, or an Error that says how it differs."""
    try:
        array = np.asarray(value)
    except (ValueError, Error) as error:
        raise Error(f"input {var.name!r} is not an array: {error}") from None
    check_shape(var, array.shape)
    array, lod = _cast(var, array), lod_of(value) if isinstance(value, LoDTensor) else []
    rows = len(array) if array.ndim else 0
    if lod and lod[-1][-1] != rows:
        raise Error(f"input {var.name!r} has {rows} rows, but its LoD ends at {lod[-1][-1]}")
    return tensor_of(array, lod)


def check_shape(var: VarDesc, shape: tuple[int, ...]) -> None:
    """Declared sizes are not a contract: as in Paddle, only the operators can tell whether others will do."""
    declared = var.shape
    if declared is None or {declared, shape} == {(), (1,)}:
        return
    if len(shape) != len(declared) or (_looks_channels_last(declared, shape) and _fits(declared[2:], shape[1:3])):
        raise Error(_difference(var.name, declared, shape))


def with_declared_sizes(error: Error, inputs: list[VarDesc], shapes: Mapping[str, tuple[int, ...]]) -> Error:
    """The error of a failed run, with a note for each input whose shape is not the declared one."""
    parts = [str(error)]
    for var in inputs:
        if var.name in shapes and var.shape is not None and not _fits(var.shape, shapes[var.name]):
            parts.append(_difference(var.name, var.shape, shapes[var.name]))
    return error if len(parts) == 1 else Error(". Note that ".join(parts))


def _difference(name: str, declared: tuple[int, ...], shape: tuple[int, ...]) -> str:
    message = f"input {name!r} has shape {list(shape)}; the model expects {list(declared)}"
    if len(shape) != len(declared):
        return f"{message}, of rank {len(declared)}"
    if _looks_channels_last(declared, shape):
        return f"{message}. It looks like NHWC: pass array.transpose(0, 3, 1, 2)"
    return message


def _looks_channels_last(declared: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    return len(shape) == 4 and declared[1] in _COLOUR_CHANNELS and shape[3] == declared[1] != shape[1] >= 0


def _fits(declared: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    return len(declared) == len(shape) and all(a == b or min(a, b) < 0 for a, b in zip(declared, shape, strict=True))


def _cast(var: VarDesc, array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "biufc":
        raise Error(f"input {var.name!r} has dtype {array.dtype}; expected numbers")
    if var.dtype is None or array.dtype == var.dtype:
        return array
    # Paddle's users have no other way to feed bfloat16 from NumPy.
    if array.dtype == np.uint16 and is_bfloat16(var.dtype):
        return from_bfloat16_bits(array)
    if array.dtype.kind == "c" and var.dtype.kind != "c":
        raise Error(f"input {var.name!r} is complex; the model expects {var.dtype}")
    if array.dtype == np.uint8 and var.dtype.kind == "f":
        raise Error(f"input {var.name!r} is uint8; the model expects {var.dtype}. Normalise the image first")
    with np.errstate(all="ignore"):
        cast = array.astype(var.dtype.name)
    if var.dtype.kind in "biu" and not np.array_equal(cast, array):
        raise Error(f"input {var.name!r} has {array.dtype} values that the model's {var.dtype} cannot hold")
    return cast
