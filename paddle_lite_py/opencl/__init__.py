"""The OpenCL back end. Private, and imported only when `device="opencl"` or an image operator asks for it.

schedule.py places operators; segment.py runs a stretch of them; the `lower` package turns each into the launches of a
plan; the kernels are in kernels/.
"""

from ..framework import Error

try:
    import pyopencl  # noqa: F401
except ImportError as error:
    raise Error(f"OpenCL needs pyopencl ({error}): pip install 'paddle-lite-py[opencl]'") from None
