"""How many threads are worth having."""

import contextlib
import functools
import math
import operator
import os
from pathlib import Path

from ..framework import Error

# Past this, the layers of a typical model are too small to share; ask for more explicitly.
_DEFAULT_LIMIT = 8


def thread_count(requested: int | None) -> int:
    """`requested`, or the default, but no more than the cores that this process may use."""
    if requested is not None and (not hasattr(requested, "__index__") or requested < 1):
        raise Error(f"threads is {requested!r}; expected a whole number from 1 up, or None")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(_DEFAULT_LIMIT if requested is None else operator.index(requested), cores, _cgroup_cores() or cores)


@functools.cache
def _cgroup_cores() -> int | None:
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = (int(word) for file in files for word in Path("/sys/fs/cgroup", file).read_text().split())
            if quota > 0:
                return math.ceil(quota / period)
    return None
