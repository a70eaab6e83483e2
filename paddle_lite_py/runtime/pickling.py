"""The name by which the pickles of version 0.1.0 find their predictor."""

from .predictor import _rebuild as rebuild

__all__ = ["rebuild"]
