"""For each class of operator that has a kernel, how it becomes launches.

The CPU's operator has already checked the inputs and worked out the shapes. Its `parameters` hold what it resolved.
"""

from . import arithmetic, convolution, products, reductions, resample  # noqa: F401
from .registry import Operands, Unsupported, lower, lowering_of

__all__ = ["Operands", "Unsupported", "lower", "lowering_of"]
