"""Move packed weights from a process's own memory into the cache, as plans come to need them."""

from __future__ import annotations

from typing import Any

from ..._native.caching import release_free_memory
from ...framework.locking import Locking
from ...framework.slabs import Slabs
from .encoding import Unstorable
from .entry import Entry, warn_not_cached


class PackedWeights(Locking):
    """Keeps `prepared`, which a predictor and its clones share, in step with an entry.

    A key of `prepared` is a tag followed by the names of constants. Only what is made of those in `stored` is kept,
    since the results of the init net may differ from one process to the next.
    """

    def __init__(self, entry: Entry, stored: frozenset[str], prepared: dict[Any, Any]) -> None:
        self._entry, self._stored, self._prepared = entry, stored, prepared
        prepared.update(entry.read_new_packed())
        self._seen = set(prepared)
        self._can_write = True
        # Goes up when weights have moved. Operators that were bound earlier still hold the private ones.
        self.generation = 0
        self._new_lock()

    def share(self) -> None:
        """Swap what has been packed since the last call for mapped copies."""
        if len(self._prepared) == len(self._seen) or not self._can_write:
            return
        with self._lock:
            # A slab is freed only when nothing more is to be cut from it.
            self._prepared.pop(Slabs, None)
            new = {key: value for key, value in self._prepared.copy().items() if key not in self._seen}
            new.pop(Slabs, None)
            self._seen.update(new)
            try:
                mapped = self._mapped({key: value for key, value in new.items() if self._stored.issuperset(key[1:])})
            except (OSError, Unstorable) as reason:
                self._can_write = False
                warn_not_cached(self._entry.folder, reason)
                return
            self._prepared.update(mapped)
            self._seen.update(mapped)
            self.generation += bool(mapped)

    def release_memory(self) -> None:
        """Give back what packing has used, once operators have let go of the private weights."""
        self._entry.forget_constants()
        release_free_memory()

    def _mapped(self, packed: dict[Any, Any]) -> dict[Any, Any]:
        """Nothing is added to a cache that has been deleted."""
        if not packed or not self._entry.has_program():
            return {}
        with self._entry.writing():
            mapped = self._entry.read_new_packed()
            missing = {key: value for key, value in packed.items() if key not in mapped}
            if missing and self._entry.has_program():
                self._entry.write_packed(missing)
                mapped.update(self._entry.read_new_packed())
        return mapped
