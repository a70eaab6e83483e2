"""Many weights in a few large allocations.

NumPy asks for huge pages only from 4 MB up. They make first use several times cheaper, and spare the TLB afterwards.
"""

import numpy as np

_LINE = 64


class Slabs:
    def __init__(self, slab_bytes: int = 16 << 20) -> None:
        self._slab_bytes = slab_bytes
        self._rest = np.empty(0, np.uint8)

    def take(self, count: int, dtype: np.dtype | type) -> np.ndarray:
        """An uninitialised array that starts on a cache line, right after the one before if there is room."""
        size = count * np.dtype(dtype).itemsize
        padded = -size % _LINE + size
        # Taken out while it is cut, so that another thread cannot be given the same bytes.
        rest = self.__dict__.pop("_rest", None)
        if rest is None or len(rest) < padded:
            rest = np.empty(max(self._slab_bytes, padded) + _LINE, np.uint8)
            rest = rest[-rest.ctypes.data % _LINE :]
        self._rest = rest[padded:]
        return rest[:size].view(dtype)
