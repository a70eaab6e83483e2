"""Many weights in a few large allocations.

NumPy asks for huge pages only from 4 MB up. They make first use several times cheaper, and spare the TLB afterwards.
"""

import numpy as np

_LINE = 64
_MAX_SLAB_BYTES = 32 << 20


class Slabs:
    def __init__(self, first_bytes: int = 640 << 10) -> None:
        self._slab_bytes = first_bytes
        self._rest = np.empty(0, np.uint8)

    def take(self, count: int, dtype: np.dtype | type) -> np.ndarray:
        """An uninitialised array that starts on a cache line, right after the one before if there is room."""
        size = count * np.dtype(dtype).itemsize
        padded = -size % _LINE + size
        # Taken out while it is cut, so that another thread cannot be given the same bytes.
        rest = self.__dict__.pop("_rest", None)
        if rest is None or len(rest) < padded:
            rest = np.empty(max(self._slab_bytes, padded) + _LINE, np.uint8)
            self._slab_bytes = min(8 * self._slab_bytes, _MAX_SLAB_BYTES)
            rest = rest[-rest.ctypes.data % _LINE :]
        self._rest = rest[padded:]
        return rest[:size].view(dtype)
