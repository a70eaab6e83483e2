import contextlib
import gc
import os
import sys
import tracemalloc
from pathlib import Path

import pytest

from paddle_lite_py._native.context import instruction_sets


@pytest.fixture(params=instruction_sets())
def isa(request, monkeypatch):
    """Runs the test once for each instruction set that this CPU has."""
    monkeypatch.setenv("PADDLE_LITE_PY_ISA", request.param)
    return request.param


@pytest.fixture
def allocated():
    """Gives the bytes that Python and NumPy hold."""

    def now():
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    yield now
    tracemalloc.stop()


if sys.platform == "win32":

    @pytest.fixture(autouse=True)
    def links_or_skip(monkeypatch):
        """Windows makes links only with a privilege, and Wine only pretends to."""

        def link(path, target, target_is_directory=False):
            with contextlib.suppress(OSError):
                os.symlink(target, path, target_is_directory)
            # pytest does without its own link to the newest folder.
            if not path.is_symlink() and not path.name.endswith("current"):
                pytest.skip("symbolic links cannot be made here")

        monkeypatch.setattr(Path, "symlink_to", link)
        monkeypatch.setenv("HF_HUB_DISABLE_SYMLINKS", "1")
