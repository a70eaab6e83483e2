"""The numbers that Paddle's CPU kernels draw from a seed: C++'s mt19937_64 under libstdc++'s distributions."""

from collections.abc import Iterator

import numpy as np

_WORDS = 312
_HALF = _WORDS // 2


def _twisted(words: np.ndarray, following: np.ndarray) -> np.ndarray:
    joined = (words >> 31 << 31) | (following & 0x7FFFFFFF)
    return (joined >> 1) ^ ((joined & 1) * np.uint64(0xB5026F5AA96619E9))


def _unit_blocks(seed: int, dtype: np.dtype) -> Iterator[np.ndarray]:
    """The generator's words, a state at a time, as floats from 0 up to but not including 1."""
    words = [seed % 2**64]
    for index in range(1, _WORDS):
        words.append((6364136223846793005 * (words[-1] ^ words[-1] >> 62) + index) % 2**64)
    state = np.array(words, np.uint64)
    while True:
        state[:_HALF] = state[_HALF:] ^ _twisted(state[:_HALF], state[1 : _HALF + 1])
        state[_HALF:] = state[:_HALF] ^ _twisted(state[_HALF:], np.roll(state, -1)[_HALF:])
        tempered = state ^ (state >> 29 & np.uint64(0x5555555555555555))
        tempered ^= tempered << 17 & np.uint64(0x71D67FFFEDA60000)
        tempered ^= tempered << 37 & np.uint64(0xFFF7EEE000000000)
        tempered ^= tempered >> 43
        yield np.minimum(tempered.astype(dtype) * dtype.type(2.0**-64), 1 - np.finfo(dtype).epsneg, dtype=dtype)


def _polar_pairs(unit: np.ndarray) -> np.ndarray:
    """Marsaglia's method: two normal values from each point that falls inside the unit circle."""
    points = (2 * unit - 1).reshape(-1, 2)
    radii = np.square(points).sum(1, keepdims=True)
    inside = ((radii > 0) & (radii <= 1)).ravel()
    return (points[inside, ::-1] * np.sqrt(-2 * np.log(radii[inside]) / radii[inside])).ravel()


def _first(blocks: Iterator[np.ndarray], size: int, dtype: np.dtype) -> np.ndarray:
    values, filled = np.empty(size, dtype), 0
    while filled < size:
        block = next(blocks)[: size - filled]
        values[filled : filled + len(block)] = block
        filled += len(block)
    return values


def uniform(seed: int, size: int, dtype: np.dtype) -> np.ndarray:
    return _first(_unit_blocks(seed, dtype), size, dtype)


def normal(seed: int, size: int, dtype: np.dtype) -> np.ndarray:
    return _first(map(_polar_pairs, _unit_blocks(seed, dtype)), size, dtype)
