"""NC4HW4's blocks of four channels."""

import numpy as np

from ..framework import Error


def block_count(shape: tuple[int, ...] | None) -> int:
    """How many blocks of 4 channels there are."""
    if shape is None or len(shape) < 2 or shape[1] < 0:
        found = "an unknown shape" if shape is None else f"shape {list(shape)}"
        raise Error(f"NC4HW4 needs a batch axis and a fixed number of channels; this tensor has {found}")
    return -(-shape[1] // 4)


def in_blocks(array: np.ndarray) -> np.ndarray:
    """[N, C, ...] as [N, ceil(C / 4), ..., 4], with zeros in the spare lanes."""
    blocks = block_count(array.shape)
    batch, channels, *sizes = array.shape
    padded = np.zeros((batch, blocks * 4, *sizes), array.dtype)
    padded[:, :channels] = array
    return np.moveaxis(padded.reshape(batch, blocks, 4, *sizes), 2, -1)
