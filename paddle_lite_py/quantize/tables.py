"""Embedding tables in int8, which only makes the file smaller."""

import numpy as np

from . import rounding
from .int8 import relative_error
from .network import Network

LOOKUPS = ("lookup_table", "lookup_table_v2")

# A table is rounded if it has this many values, and its rows are even enough for this relative error.
_LEAST_SIZE, _MOST_ERROR = 1 << 16, 0.012
# The error is measured on about this many rows.
_ENOUGH_ROWS = 1024


def int8_tables(network: Network) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """By name, the levels and the step of each row."""
    tables = {}
    for name in {op.input("W")[0] for op in network.operators if op.type in LOOKUPS}:
        table = network.constant(name)
        if table is None or table.dtype != np.float32 or table.ndim != 2 or table.size < _LEAST_SIZE:
            continue
        levels, steps = rounding.nearest(table)
        some = slice(None, None, 1 + len(table) // _ENOUGH_ROWS)
        if np.isfinite(steps).all() and relative_error(levels[some] * steps[some, None], table[some]) < _MOST_ERROR:
            tables[name] = levels, steps
    return tables
