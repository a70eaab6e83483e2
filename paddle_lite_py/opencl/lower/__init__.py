"""For each operator type that has a kernel, how it becomes launches.

The CPU's operator has already checked the inputs and worked out the shapes; its `geometry()` gives what it resolved.
"""

from . import arithmetic, convolution, products, reductions, resample  # noqa: F401
from .registry import LOWERINGS, Operands, Unsupported

__all__ = ["LOWERINGS", "Operands", "Unsupported"]
