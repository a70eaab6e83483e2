"""Paddle's padding rules for sliding windows of any rank."""

from collections.abc import Sequence

from .errors import Error

PADDING_ALGORITHMS = ("EXPLICIT", "SAME", "VALID")


def resolve_padding(
    paddings: Sequence[int], algorithm: str, sizes: Sequence[int], kernel: Sequence[int], strides: Sequence[int]
) -> list[tuple[int, int]]:
    """(before, after) for each spatial axis. Under SAME, Paddle also resets dilations to 1."""
    rank = len(sizes)
    if algorithm == "VALID":
        return [(0, 0)] * rank
    if algorithm == "SAME":
        totals = [max((n - 1) // s * s + k - n, 0) for n, k, s in zip(sizes, kernel, strides, strict=True)]
        return [(total // 2, total - total // 2) for total in totals]
    if algorithm != "EXPLICIT":
        raise Error(f"attribute padding_algorithm is {algorithm!r}; expected one of {', '.join(PADDING_ALGORITHMS)}")
    if len(paddings) == rank:
        return [(pad, pad) for pad in paddings]
    if len(paddings) != 2 * rank:
        raise Error(f"attribute paddings has {len(paddings)} values; expected {rank} or {2 * rank}")
    return list(zip(paddings[::2], paddings[1::2], strict=True))
