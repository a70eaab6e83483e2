"""Prepared models on disk, in files that processes map and so share. docs/startup.md has the format. Private."""

from .packed import PackedWeights
from .programs import cached_program

__all__ = ["PackedWeights", "cached_program"]
