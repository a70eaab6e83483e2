"""How many threads are worth having."""

import functools
import operator
import os

from ..framework import Error
from .cgroups import quota_in_cores

# Past this, the layers of a typical model are too small to share; ask for more explicitly.
_DEFAULT_LIMIT = 8

_cgroup_cores = functools.cache(quota_in_cores)


def thread_count(requested: int | None) -> int:
    """`requested`, or the default, but no more than the cores that this process may use."""
    if requested is not None and (not hasattr(requested, "__index__") or requested < 1):
        raise Error(f"threads is {requested!r}; expected a whole number from 1 up, or None")
    if requested == 1:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(_DEFAULT_LIMIT if requested is None else operator.index(requested), cores, _cgroup_cores() or cores)
