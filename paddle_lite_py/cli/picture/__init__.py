"""A program as boxes and arrows."""

from .diagram import diagrams
from .dot import as_dot
from .svg import as_svg

__all__ = ["as_dot", "as_svg", "diagrams"]
