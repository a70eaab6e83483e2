"""Locks that a forked child can take, whatever the parent's other threads were doing."""

import contextlib
import os
import sys
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path

# Held around an import on first use. A fork waits for it, since the child would find the module locked for ever.
importing = threading.RLock()


class Locking:
    """The base of classes whose calls take turns under `_lock`."""

    def _new_lock(self) -> None:
        self._lock = threading.Lock()
        _owners[id(self)] = self


if sys.platform == "win32":

    @contextlib.contextmanager
    def exclusive(folder: Path) -> Iterator[None]:
        """Windows cannot lock a folder, so a mutex is named after it. That too ends with the process."""
        import _winapi
        import ctypes

        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateMutexW.restype = ctypes.c_ssize_t
        status = folder.stat()
        mutex = kernel.CreateMutexW(None, False, f"paddle_lite_py-{status.st_dev}-{status.st_ino}")
        with contextlib.ExitStack() as stack:
            # It is refused if another account's process has made it.
            if mutex:
                stack.callback(_winapi.CloseHandle, mutex)
                # Unlike the wait for a single object, this one hears Ctrl-C.
                _winapi.WaitForMultipleObjects([mutex], False, _winapi.INFINITE)
                stack.callback(kernel.ReleaseMutex, ctypes.c_ssize_t(mutex))
            yield

else:

    @contextlib.contextmanager
    def exclusive(folder: Path) -> Iterator[None]:
        """Writers into one folder take turns, in whatever process they are. The lock ends with the process."""
        with importing:
            import fcntl

        with contextlib.ExitStack() as stack:
            # Some network file systems have no locks.
            with contextlib.suppress(OSError):
                descriptor = stack.enter_context(opened_folder(folder))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                # Closing would not do: a child that is forked meanwhile has the descriptor too.
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
            yield


@contextlib.contextmanager
def opened_folder(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


# By id, since a subclass need not be hashable.
_owners: weakref.WeakValueDictionary[int, Locking] = weakref.WeakValueDictionary()


def _replace_locks() -> None:
    for owner in list(_owners.values()):
        owner._new_lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_locks)
    os.register_at_fork(before=importing.acquire, after_in_parent=importing.release, after_in_child=importing.release)
