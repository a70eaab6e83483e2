"""A lock that a forked child can take, even if it was held by a thread that stayed in the parent."""

import os
import threading
import weakref


class Locking:
    """The base of classes whose calls take turns under `_lock`."""

    def _new_lock(self) -> None:
        self._lock = threading.Lock()
        _owners[id(self)] = self


# By id, since a subclass need not be hashable.
_owners: weakref.WeakValueDictionary[int, Locking] = weakref.WeakValueDictionary()


def _replace_locks() -> None:
    for owner in list(_owners.values()):
        owner._new_lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_locks)
