"""Model files, to and from descs. Private: import Loader from the top level."""

from .loader import Loader

__all__ = ["Loader"]
