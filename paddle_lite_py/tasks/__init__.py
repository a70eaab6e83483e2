"""Whole tasks: from an image to its text, classes, boxes or mask. It needs the `tasks` extra.

The names listed here are public; the modules of this package are not.
"""

from .extra import needs_extra

with needs_extra():
    from .exports.boxes import Box, Boxes
    from .exports.classes import Class, Classes
    from .exports.loading import load
    from .exports.masks import Mask
    from .text.ocr import OCR
    from .text.page import Line, Page
    from .text.writers import write

__all__ = ["OCR", "Box", "Boxes", "Class", "Classes", "Line", "Mask", "Page", "load", "write"]
