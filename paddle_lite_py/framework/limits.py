"""How large a tensor or a count may be. The compiled `Value.describe` holds planned tensors to the same numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .errors import Error

MAX_RANK = 9
MAX_TENSOR_BYTES = 1 << 37
MAX_REPEATS = 10_000


def within_limits(shape: Sequence[int], dtype: np.typing.DTypeLike) -> Sequence[int]:
    """`shape`, if a tensor may have it. A dim of 0 counts as 1, since loops over the other axes would still run."""
    if len(shape) > MAX_RANK:
        raise Error(f"a tensor of rank {len(shape)} is over the limit of {MAX_RANK}")
    if math.prod([max(int(dim), 1) for dim in shape]) * np.dtype(dtype).itemsize > MAX_TENSOR_BYTES:
        raise Error(f"a tensor of shape {list(map(int, shape))} is over the limit of {MAX_TENSOR_BYTES >> 30} GiB")
    return shape


def few_enough(name: str, count: int) -> int:
    """For an attribute that costs time but no memory, and that the limit on bytes therefore does not bound."""
    if count > MAX_REPEATS:
        raise Error(f"attribute {name} is {count}, over the limit of {MAX_REPEATS}")
    return count


def top_level(bits: int) -> int:
    """The largest quantised value."""
    if not 1 <= bits <= 16:
        raise Error(f"a bit length of {bits} is not between 1 and 16")
    return 2 ** (bits - 1) - 1
