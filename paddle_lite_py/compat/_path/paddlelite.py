"""`import paddlelite` in a child of a process that called compat.install()."""

from paddle_lite_py.compat import _replace

_replace(__name__)
