"""Load, optimize, run and save one model."""

import contextlib
import ctypes
import math
import mmap
import os

import numpy as np

import paddle_lite_py as pl
from paddle_lite_py.formats.loader import assemble
from paddle_lite_py.framework.limits import MAX_TENSOR_BYTES

from .corpus import Model, Tensors

_LIBC = ctypes.CDLL(None)


def _fenced(tensor: pl.LoDTensor) -> pl.LoDTensor:
    """A copy that ends at an unreadable page, so that reading past it faults in any build."""
    array = np.asarray(tensor)
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    end = mmap.PAGESIZE + size
    for start in (0, end):
        _LIBC.mprotect(ctypes.c_void_p(pages.ctypes.data + start), mmap.PAGESIZE, 0)
    fenced = pages[end - array.nbytes : end].view(array.dtype).reshape(array.shape)
    fenced[...] = array
    return pl.LoDTensor(fenced, tensor.lod())


def _all_fenced(tensors: Tensors) -> Tensors:
    return {name: _fenced(tensor) for name, tensor in tensors.items()}


def _load(model: Model) -> pl.Program:
    return pl.Loader().load_bytes(*model.files) if model.files else assemble(model.desc, _all_fenced(model.weights))


class LimitNotChecked(Exception):
    """NumPy was asked for more than any tensor may hold, which a large machine could have granted."""


def _require_limit_was_checked(error: BaseException | None) -> None:
    while error is not None:
        if hasattr(error, "shape") and math.prod(error.shape) * error.dtype.itemsize > MAX_TENSOR_BYTES:
            raise LimitNotChecked from error
        error = error.__context__


def attempt(model: Model) -> bool:
    """Whether it gave a result, as saved or optimized. A pl.Error is as good, and anything else is a finding."""
    os.environ["PADDLE_LITE_PY_ISA"] = model.instruction_set
    feeds, ran = _all_fenced(model.feeds), False
    for optimize in (False, True):
        try:
            pl.Predictor(_load(model), optimize=optimize, **model.settings).run(feeds)
            ran = True
        except pl.Error as error:
            _require_limit_was_checked(error)
    if model.files:
        with contextlib.suppress(pl.Error):
            _load(model).to_bytes()
    return ran
