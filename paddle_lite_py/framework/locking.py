"""Locks that a forked child can take, whatever the parent's other threads were doing."""

import os
import threading
import weakref

# Held around an import on first use. A fork waits for it, since the child would find the module locked for ever.
importing = threading.RLock()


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
    os.register_at_fork(before=importing.acquire, after_in_parent=importing.release, after_in_child=importing.release)
