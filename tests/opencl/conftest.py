import os

import numpy as np
import pytest

import paddle_lite_py as pl
from paddle_lite_py.runtime import profiling

# PoCL would compile each kernel a second time, for the size of its work-group.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")


@pytest.fixture(scope="session", autouse=True)
def device(tmp_path_factory):
    """Skips where there is no OpenCL, unless PADDLE_LITE_PY_TEST_OPENCL says that there must be."""
    try:
        from paddle_lite_py.opencl.device import open_device

        opened = open_device("opencl")
    except pl.Error as error:
        if os.environ.get("PADDLE_LITE_PY_TEST_OPENCL"):
            raise
        pytest.skip(str(error))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "PADDLE_LITE_PY_CACHE", os.environ.get("PADDLE_LITE_PY_CACHE") or str(tmp_path_factory.mktemp("cache"))
        )
        # These models are too small to be worth a GPU.
        patch.setenv("PADDLE_LITE_PY_OPENCL_EAGER", "1")
        yield opened


@pytest.fixture
def agrees():
    """Checks a program on the device against the CPU, and returns the profile's events."""

    def check(program, *feeds, precision="normal", on_cpu=(), optimize=True, tile=-1, splits=0):
        expected = pl.Predictor(program, optimize=False).run(list(feeds))
        # With low memory each buffer has its exact size, so that Oclgrind sees any access past the end.
        predictor = pl.Predictor(program, device="opencl", precision=precision, optimize=optimize, memory="low")
        context = predictor._executor._context
        context.forced_tile, context.forced_splits = tile, splits
        (events,) = profiling.record(predictor, list(feeds), 1)
        assert {event.types for event in events if not event.kernel.startswith("opencl")} == set(on_cpu)
        tolerance = 1e-2 if precision == "low" else 2e-5
        for actual, wanted in zip(predictor.run(list(feeds)), expected, strict=True):
            actual, wanted = np.asarray(actual), np.asarray(wanted)
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
            if wanted.dtype.kind != "f":
                np.testing.assert_array_equal(actual, wanted)
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(actual, wanted, tolerance, tolerance * scale)
        return events

    return check
