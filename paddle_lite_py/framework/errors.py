"""The one exception type."""


class Error(Exception):
    """Something is wrong with a model or its input; the message names the cause."""

    __module__ = "paddle_lite_py"
