import gc
import tracemalloc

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
