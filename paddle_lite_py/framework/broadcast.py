"""Paddle's broadcasting, where attribute `axis` says where the operand of lower rank starts."""

from .errors import Error

Shape = tuple[int, ...]


def aligned_shapes(x: Shape, y: Shape, axis: int = -1) -> tuple[Shape, Shape]:
    """Both shapes at one rank, so that NumPy's rule applies."""
    if len(x) < len(y):
        return aligned_shapes(y, x, axis)[::-1]
    spare = len(x) - len(y)
    if spare == 0 or not y:
        return x, y or (1,) * spare
    start = spare + axis + 1 if axis < 0 else axis
    # Fluid let trailing dims of 1 hang over the end.
    while start + len(y) > len(x) and y[-1:] == (1,):
        y = y[:-1]
    if not 0 <= start <= len(x) - len(y):
        raise Error(f"shape {list(y)} does not fit into {list(x)} at axis {axis}")
    return x, (1,) * start + y + (1,) * (len(x) - len(y) - start)
