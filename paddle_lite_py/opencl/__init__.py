"""The OpenCL back end. Private, and imported only when `device="opencl"` or an image operator asks for it.

This package opens devices, builds the kernels in kernels/ and sends weights. pyx/device/ plans and launches.
"""

import os

from ..framework import Error

# pyopencl's own cache saves nothing here, and raises if it is damaged. It reads this switch as it is imported.
_SWITCH = "PYOPENCL_NO_CACHE"
_was_set = _SWITCH in os.environ
os.environ.setdefault(_SWITCH, "1")
try:
    import pyopencl  # noqa: F401
except ImportError as error:
    raise Error(f"OpenCL needs pyopencl ({error}): pip install 'paddle-lite-py[opencl]'") from None
finally:
    if not _was_set:
        del os.environ[_SWITCH]
