"""Check what a caller feeds against what the model declares."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..framework import Error, LoDTensor, VarDesc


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
    tensor = LoDTensor(_cast(var, array))
    if isinstance(value, LoDTensor) and value._lod:
        rows = len(array) if array.ndim else 0
        if value._lod[-1][-1] != rows:
            raise Error(f"input {var.name!r} has {rows} rows, but its LoD ends at {value._lod[-1][-1]}")
        tensor._lod = value._lod
    return tensor


def check_shape(var: VarDesc, shape: tuple[int, ...]) -> None:
    declared = var.shape
    if declared is None or {declared, shape} == {(), (1,)}:
        return
    if _fits(declared, shape):
        return
    message = f"input {var.name!r} has shape {list(shape)}; the model expects {list(declared)}"
    if len(shape) != len(declared):
        message += f", of rank {len(declared)}"
    elif len(shape) == 4 and _fits(declared, (shape[0], shape[3], shape[1], shape[2])):
        message += ". It looks like NHWC: pass array.transpose(0, 3, 1, 2)"
    raise Error(message)


def _fits(declared: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    return len(declared) == len(shape) and all(a == b or min(a, b) < 0 for a, b in zip(declared, shape, strict=True))


def _cast(var: VarDesc, array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "biufc":
        raise Error(f"input {var.name!r} has dtype {array.dtype}; expected numbers")
    if var.dtype is None or array.dtype == var.dtype:
        return array
    if array.dtype.kind == "c" and var.dtype.kind != "c":
        raise Error(f"input {var.name!r} is complex; the model expects {var.dtype}")
    if array.dtype == np.uint8 and var.dtype.kind == "f":
        raise Error(f"input {var.name!r} is uint8; the model expects {var.dtype}. Normalise the image first")
    with np.errstate(all="ignore"):
        cast = array.astype(var.dtype)
    if var.dtype.kind in "biu" and not np.array_equal(cast, array):
        raise Error(f"input {var.name!r} has {array.dtype} values that the model's {var.dtype} cannot hold")
    return cast
