"""Stand in for Paddle and Paddle-Lite in programs that only run inference models. `install` is public."""

import sys
from pathlib import Path

from ..framework import Error
from .finder import ROOTS, Finder, Module

__all__ = ["install"]

# Holds a paddle.py and a paddlelite.py, through which another process gets here.
_PATH_ENTRY = str(Path(__file__).with_name("_path"))


def install() -> None:
    """Make `import paddle` and `import paddlelite` resolve to this runtime, here and in multiprocessing's workers.

    Call it before anything imports them. Nothing on disk changes, and a second call does nothing.
    """
    for root in ROOTS:
        if sys.modules.get(root) is not None and not isinstance(sys.modules[root], Module):
            raise Error(f"the real {root} is already imported; call compat.install() before anything imports it")
    if not any(isinstance(finder, Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, Finder())
    if _PATH_ENTRY not in sys.path:
        sys.path.insert(0, _PATH_ENTRY)


def _replace(root: str) -> None:
    """Have the import of `root` that is under way give our module, and not the file in _path."""
    del sys.modules[root]
    install()
    __import__(root)
