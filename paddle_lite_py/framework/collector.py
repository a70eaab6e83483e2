"""Hold off Python's cyclic collector while a model's many small objects are made.

They are not garbage, but the collector would visit them all again and again as their number grows.
"""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

# Far more than the collector's younger generations usually hold.
_MANY_OBJECTS = 30_000

_is_paused = False


@contextmanager
def collector_paused() -> Iterator[None]:
    """The pause ends with the call that began it, so threads that overlap cannot keep the collector off for good."""
    global _is_paused
    if not gc.isenabled():
        yield
        return
    try:
        _is_paused = True
        gc.disable()
        yield
    finally:
        _is_paused = False
        gc.enable()
    # Left to itself, the collector would visit them all now, and again on their way to its oldest generation.
    if gc.get_count()[0] > _MANY_OBJECTS and gc.get_threshold()[0]:
        gc.collect(1)


def _resume_in_child() -> None:
    """The thread that would end the pause stays in the parent."""
    global _is_paused
    if _is_paused:
        _is_paused = False
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume_in_child)
