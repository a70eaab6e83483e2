"""The common layers. Those on images follow the layout of their input. Filters are OIHW in every layout."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..framework import Error
from .arguments import integers
from .expr import Expr, Operand, as_expr, op
from .layouts import convert

Pair = int | Sequence[int]


def _pair(role: str, value: Pair) -> list[int]:
    values = integers(role, value)
    return values * 2 if len(values) == 1 else values


def _in_nchw(x: Operand, layer: Callable[[Expr], Expr]) -> Expr:
    """Paddle 2.6's oneDNN passes mishandle NHWC operators. Here, the optimizer removes the transposes again."""
    x = as_expr(x)
    return convert(layer(convert(x, "NCHW")), "NHWC") if x.layout == "NHWC" else layer(x)


def _window(stride: Pair, padding: Pair | str) -> dict[str, Any]:
    """`padding` is "same", "valid", a number, (vertical, horizontal) or (top, bottom, left, right)."""
    return {
        "strides": _pair("stride", stride),
        "paddings": [0, 0] if isinstance(padding, str) else _pair("padding", padding),
        "padding_algorithm": padding.upper() if isinstance(padding, str) else "EXPLICIT",
    }


def _convolution(op_type: str, doc: str) -> Callable[..., Expr]:
    def layer(
        x: Operand,
        weight: Operand,
        bias: Operand | None = None,
        stride: Pair = 1,
        padding: Pair | str = 0,
        dilation: Pair = 1,
        groups: int = 1,
    ) -> Expr:
        attrs = {**_window(stride, padding), "dilations": _pair("dilation", dilation), "groups": groups}

        def convolve(image: Expr) -> Expr:
            y = op(op_type, {"Input": image, "Filter": weight}, "Output", **attrs)
            return y if bias is None else op("elementwise_add", {"X": y, "Y": bias}, axis=1)

        return _in_nchw(x, convolve)

    layer.__name__, layer.__doc__ = op_type, doc
    return layer


conv2d = _convolution("conv2d", "`weight` is [out, in / groups, height, width].")
conv2d_transpose = _convolution("conv2d_transpose", "`weight` is [in, out / groups, height, width].")


def _pool(kind: str, x: Operand, kernel: Pair | None, stride: Pair | None, padding: Pair | str) -> Expr:
    size = _pair("kernel", 1 if kernel is None else kernel)
    window = _window(size if stride is None else stride, padding)
    attrs = {"pooling_type": kind, "ksize": size, "global_pooling": kernel is None, **window}
    return _in_nchw(x, lambda image: op("pool2d", {"X": image}, **attrs))


def max_pool2d(x: Operand, kernel: Pair | None = None, stride: Pair | None = None, padding: Pair | str = 0) -> Expr:
    """Over the whole image if there is no `kernel`. The stride is the kernel's size by default."""
    return _pool("max", x, kernel, stride, padding)


def avg_pool2d(x: Operand, kernel: Pair | None = None, stride: Pair | None = None, padding: Pair | str = 0) -> Expr:
    """As `max_pool2d`. Padding does not count in an average."""
    return _pool("avg", x, kernel, stride, padding)


def resize(x: Operand, size: Pair, mode: str = "bilinear", align_corners: bool = False) -> Expr:
    """To (height, width), with the defaults of Paddle's `interpolate`."""
    dims = _pair("size", size)
    if mode not in ("nearest", "bilinear", "bicubic") or len(dims) != 2:
        raise Error(
            f"cannot resize to {size!r} by {mode!r}; expected (height, width), and nearest, bilinear or bicubic"
        )
    attrs = {"interp_method": mode, "align_corners": align_corners, "align_mode": 0, "out_h": dims[0], "out_w": dims[1]}
    return _in_nchw(x, lambda image: op(f"{mode}_interp_v2", {"X": image}, **attrs))


def pad2d(x: Operand, padding: Pair, value: float = 0.0, mode: str = "constant") -> Expr:
    """`padding` is a number, (vertical, horizontal) or (top, bottom, left, right). `mode` is as in Paddle's `pad`."""
    widths = _pair("padding", padding)
    if len(widths) not in (2, 4):
        raise Error(f"padding is {padding!r}; expected 1, 2 or 4 numbers")
    top, bottom, left, right = widths if len(widths) == 4 else (widths[0], widths[0], widths[1], widths[1])
    attrs = {"paddings": [left, right, top, bottom, 0, 0], "value": float(value), "mode": mode}

    def pad(image: Expr) -> Expr:
        volume = op("pad3d", {"X": op("unsqueeze2", {"X": image}, axes=[2])}, **attrs)
        return op("squeeze2", {"X": volume}, axes=[2])

    return _in_nchw(x, pad)


def linear(x: Operand, weight: Operand, bias: Operand | None = None) -> Expr:
    """`weight` is [in, out]."""
    product = as_expr(x) @ weight
    return product if bias is None else product + bias


def embedding(ids: Operand, table: Operand) -> Expr:
    return op("lookup_table_v2", {"Ids": ids, "W": table})._labelled(None)


def batch_norm(
    x: Operand, mean: Operand, variance: Operand, scale: Operand, bias: Operand, epsilon: float = 1e-5
) -> Expr:
    inputs = {"Mean": mean, "Variance": variance, "Scale": scale, "Bias": bias}
    return _in_nchw(x, lambda image: op("batch_norm", {"X": image, **inputs}, "Y", epsilon=epsilon, is_test=True))


def layer_norm(x: Operand, scale: Operand | None = None, bias: Operand | None = None, epsilon: float = 1e-5) -> Expr:
    """Over the last axis."""
    x = as_expr(x)
    rank = len(x.shape if x._outline.shape is None else x._outline.shape)
    return op("layer_norm", {"X": x, "Scale": scale, "Bias": bias}, "Y", epsilon=epsilon, begin_norm_axis=rank - 1)


def softmax(x: Operand, axis: int = -1) -> Expr:
    return op("softmax", {"X": x}, axis=axis)


def clip(x: Operand, low: float, high: float) -> Expr:
    return op("clip", {"X": x}, min=float(low), max=float(high))


def top_k(x: Operand, k: int, axis: int = -1) -> list[Expr]:
    """The largest values, largest first, and their int64 indices."""
    return op("top_k_v2", {"X": x}, ["Out", "Indices"], k=k, axis=axis)


def _pointwise(op_type: str) -> Callable[[Operand], Expr]:
    def function(x: Operand) -> Expr:
        return op(op_type, {"X": x})

    function.__name__ = op_type
    return function


relu, relu6, gelu, silu, hard_swish = map(_pointwise, ("relu", "relu6", "gelu", "silu", "hard_swish"))
sigmoid, tanh, exp, log, sqrt = map(_pointwise, ("sigmoid", "tanh", "exp", "log", "sqrt"))
