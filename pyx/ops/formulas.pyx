"""The table of kernels/activations.h, for Python: each kind's number and text, and its value on any array."""

from libcpp.vector cimport vector

import numpy as np

from paddle_lite_py.framework import Error

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.cell cimport address
from paddle_lite_py._native.kernels cimport Index


cdef extern from "ops/formulas.h" namespace "pl" nogil:
    struct Formula:
        const char* name
        const char* body

    vector[Formula] formulas() except +
    void apply_to_reals(int kind, double a, double b, double low, double high, char* data, Index count)
    void apply_to_complex_numbers(int kind, double a, double b, double low, double high, char* data, Index count)


# By name, in the order of their numbers.
FORMULAS = {row["name"].decode(): row["body"].decode() for row in <list>formulas()}
KINDS = {name: kind for kind, name in enumerate(FORMULAS)}


def evaluate(x, int kind, double a, double b, double low, double high):
    """In double precision, for the data types that have no kernel. Integers stay exact where the function allows."""
    if kind == k.kIdentity:
        return x
    if x.dtype.kind in "iub" and kind in (k.kRelu, k.kClamp, k.kSquare, k.kAbs):
        return _on_integers(x, kind, low, high)
    if x.dtype.kind == "c" and "erf" in list(FORMULAS.values())[kind]:
        raise Error(f"inputs of type {x.dtype} are not supported")
    cdef bint is_complex = x.dtype.kind == "c"
    wide = np.array(x, np.complex128 if is_complex else np.float64, order="C")
    cdef char* data = address(wide)
    cdef Index count = wide.size
    with nogil:
        if is_complex:
            apply_to_complex_numbers(kind, a, b, low, high, data, count)
        else:
            apply_to_reals(kind, a, b, low, high, data, count)
    return wide.astype(x.dtype, copy=False) if x.dtype.kind in "fc" else wide


cdef _on_integers(x, int kind, low, high):
    """A double does not hold every int64."""
    if kind == k.kClamp and x.dtype.kind != "b":
        limits = np.iinfo(x.dtype)
        return np.clip(x, int(max(low, limits.min)), int(min(high, limits.max)))
    if kind == k.kClamp:
        return np.clip(x, low, high)
    return np.fmax(x, 0) if kind == k.kRelu else np.square(x) if kind == k.kSquare else np.abs(x)
