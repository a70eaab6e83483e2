"""Numbers as the attributes of Paddle 2.6's constant operators hold them."""

from typing import Any

import numpy as np

from ..framework import Error

# assign_value has an attribute for each dtype.
VALUES_ATTRS = {
    np.dtype("bool"): "bool_values",
    np.dtype("int32"): "int32_values",
    np.dtype("int64"): "int64_values",
    np.dtype("float32"): "fp32_values",
    np.dtype("float64"): "fp64_values",
}


def converted(numbers: Any, dtype: Any) -> list[Any]:
    """`numbers` as a tensor of `dtype` would hold them. A file may have doubles even for the largest integers."""
    array = np.asarray(numbers)
    if array.dtype.kind not in "biufc":
        raise Error(f"expected numbers, not {numbers!r}")
    if array.dtype.kind == "f" and np.dtype(dtype).kind == "i":
        limits = np.iinfo(dtype)
        return [int(min(max(number, limits.min), limits.max)) for number in np.nan_to_num(array).ravel().tolist()]
    with np.errstate(all="ignore"):
        return array.astype(dtype).ravel().tolist()


def listed_values(numbers: Any, dtype: Any) -> dict[str, list[Any]]:
    """The attribute of an assign_value that gives `numbers`. Booleans are listed as integers."""
    values = converted(numbers, dtype)
    return {VALUES_ATTRS[dtype]: [int(value) for value in values] if dtype.kind == "b" else values}


def fill_attrs(number: Any) -> dict[str, Any]:
    """fill_constant's `value` is a float32 on disk, so `str_value` carries a number that this would change."""
    if isinstance(number, complex):
        raise Error("complex constants are not supported")
    exact = number != number or converted([number], "float32") == [number]
    return {"value": float(number), "str_value": "" if exact else str(number)}
