"""Tensors in .npy and .npz files. In an .npz, `NAME.lod0`, `NAME.lod1`... hold the LoD offsets of `NAME`."""

import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from ..framework import Error, LoDTensor
from ..framework.errors import os_reason, printable
from .files import replacing

_READ_FAULTS = (ValueError, EOFError, MemoryError, RuntimeError, tokenize.TokenError, zipfile.BadZipFile, zlib.error)


def read_tensors(path: Path) -> LoDTensor | dict[str, LoDTensor]:
    """The one tensor of an .npy file, or the named ones of an .npz."""
    try:
        with path.open("rb") as stream:
            # np.load takes whatever it does not know for a pickle, and then suggests allowing that.
            if not stream.read(len(npy.MAGIC_PREFIX)).startswith((npy.MAGIC_PREFIX, b"PK")):
                raise Error("not an .npy or .npz file")
            stream.seek(0)
            loaded = np.load(stream, allow_pickle=False)
            return LoDTensor(loaded) if isinstance(loaded, np.ndarray) else _with_lods(dict(loaded))
    except OSError as error:
        raise Error(f"{path}: {os_reason(error, path)}") from None
    except (Error, *_READ_FAULTS) as error:
        raise Error(f"{path}: {error}") from None


def _with_lods(arrays: dict[str, np.ndarray]) -> dict[str, LoDTensor]:
    tensors = {}
    for name in sorted(arrays):
        if name in arrays:
            lod: list[list[int]] = []
            while (key := f"{name}.lod{len(lod)}") in arrays:
                lod.append(np.asarray(arrays.pop(key)).tolist())
            tensors[name] = LoDTensor(arrays[name], lod)
    return tensors


def write_tensors(path: Path, tensors: dict[str, LoDTensor]) -> None:
    """Write an .npy or .npz file, as the suffix says. It appears whole or not at all."""
    if path.suffix.lower() == ".npy" and any(tensor.lod() for tensor in tensors.values()):
        raise Error(f"{path}: an .npy file cannot hold the output's LoD; name an .npz file")
    with replacing(path) as stream:
        if path.suffix.lower() == ".npy":
            (tensor,) = tensors.values()
            npy.write_array(stream, np.asarray(tensor), allow_pickle=False)
        else:
            _write_archive(stream, tensors)


def _write_archive(stream: BinaryIO, tensors: dict[str, LoDTensor]) -> None:
    # np.savez takes names as keywords, so it cannot write one called "file".
    with zipfile.ZipFile(stream, "w") as archive:
        for name, tensor in tensors.items():
            levels = {f"{name}.lod{depth}": np.array(level, np.int64) for depth, level in enumerate(tensor.lod())}
            for key, array in {name: np.asarray(tensor), **levels}.items():
                with archive.open(f"{printable(key)}.npy", "w", force_zip64=True) as member:
                    npy.write_array(member, array, allow_pickle=False)
