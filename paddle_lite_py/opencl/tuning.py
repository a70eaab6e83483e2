"""Remember which form of a kernel was fastest, in this process and on disk."""

from __future__ import annotations

import functools
import json
import threading

from . import cache
from .programs import Programs


class Tunings:
    """The name of the best option for each problem, on one device and driver, with one version of the source."""

    def __init__(self, programs: Programs) -> None:
        self._key = "tunings\n" + programs.device.identity + programs.source("conv")
        self._lock = threading.Lock()
        self._best = self._stored()

    def _stored(self) -> dict[str, str]:
        return json.loads(cache.read(self._key) or "{}")

    def get(self, problem: str) -> str | None:
        return self._best.get(problem)

    def add(self, found: dict[str, str]) -> None:
        with self._lock:
            # Another process may have added some meanwhile.
            self._best = self._stored() | self._best | found
            cache.write(self._key, json.dumps(self._best).encode())


@functools.cache
def tunings_for(programs: Programs) -> Tunings:
    return Tunings(programs)
