"""How many threads are worth having."""

import functools
import operator
import os
from collections.abc import Collection
from pathlib import Path

from ..framework import Error
from .cgroups import quota_in_cores

# Past this, the layers of a typical model are too small to share; ask for more explicitly.
_DEFAULT_LIMIT = 8
# Every layer waits for its slowest thread, so a core with less of the fastest one's capacity is a loss.
_LEAST_CAPACITY = 0.6

_cgroup_cores = functools.cache(quota_in_cores)


def thread_count(requested: int | None) -> int:
    """`requested`, or the default, but no more than the cores that this process may use."""
    if requested is not None and (not hasattr(requested, "__index__") or requested < 1):
        raise Error(f"threads is {requested!r}; expected a whole number from 1 up, or None")
    if requested == 1:
        return 1
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    wanted = min(big_cores(allowed), _DEFAULT_LIMIT) if requested is None else operator.index(requested)
    return min(wanted, len(allowed), _cgroup_cores() or wanted)


def big_cores(cores: Collection[int], folder: Path = Path("/sys/devices/system/cpu")) -> int:
    """How many of `cores` are about as fast as the fastest. Linux moves busy threads to those."""
    try:
        capacities = [int((folder / f"cpu{core}" / "cpu_capacity").read_bytes()) for core in cores]
    except OSError:
        return len(cores)
    return sum(capacity >= _LEAST_CAPACITY * max(capacities) for capacity in capacities)
