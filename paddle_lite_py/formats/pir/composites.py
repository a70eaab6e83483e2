"""Operations that Paddle 2.6 lacks, written with operators that it has and that the optimizer knows."""

import math
from dataclasses import replace

from ...framework import Error
from .builder import Builder, Translation, dtype_code
from .graph import Node, Value
from .rules import Ints, Rule


def _matmul(builder: Builder, x: Value, y: Value, out: Value, trans_y: bool = False) -> Value:
    return builder.op("matmul_v2", {"X": x, "Y": y}, out, trans_x=False, trans_y=trans_y)


def _linear(builder: Builder, node: Node) -> None:
    product = _matmul(builder, node[0], node[1], node.out.like(), node.attrs.get("transpose_weight", False))
    builder.binary("elementwise_add", product, node[2], node.out)


def _baddbmm(builder: Builder, node: Node) -> None:
    product = builder.scale(_matmul(builder, node[1], node[2], node.out.like()), node.attrs["alpha"])
    builder.binary("elementwise_add", product, builder.scale(node[0], node.attrs["beta"]), node.out)


def _biased(convolution: Rule) -> Translation:
    def translate(builder: Builder, node: Node) -> None:
        bias = node.optional(2)
        product = node.out.like() if bias else node.out
        convolution(builder, replace(node, operands=node.operands[:2] + node.operands[3:], results=[product]))
        if bias:
            channels = len(node.out.dims) - 1 if node.attrs["data_format"].endswith("C") else 1
            builder.op("elementwise_add", {"X": product, "Y": bias}, node.out, axis=channels)

    return translate


def _swiglu(builder: Builder, node: Node) -> None:
    gate, value = node[0], node.optional(1)
    if value is None:
        gate, value = node.out.like(), node.out.like()
        builder.emit("split", {"X": node[0]}, {"Out": [gate, value]}, {"num": 2, "axis": len(gate.dims) - 1})
    builder.binary("elementwise_mul", builder.unary("silu", gate), value, node.out)


def _reduce(builder: Builder, op_type: str, x: Value, axes: list[int], keep: bool, out: Value | None = None) -> Value:
    """With no `axes`, all of them."""
    rank = len(x.dims)
    reduced = {axis % max(rank, 1) for axis in axes or range(rank)}
    shape = tuple(1 if axis in reduced else size for axis, size in enumerate(x.dims) if keep or axis not in reduced)
    return builder.unary(op_type, x, out or x.like(shape), dim=list(axes), keep_dim=keep, reduce_all=not axes)


def _normalize_rms(builder: Builder, x: Value, rank: int, epsilon: float, out: Value) -> Value:
    """Over the last `rank` axes."""
    mean_square = _reduce(builder, "reduce_mean", builder.unary("square", x), list(range(-rank, 0)), True)
    inverse = builder.unary("rsqrt", builder.scale(mean_square, 1, epsilon))
    return builder.binary("elementwise_mul", x, inverse, out)


def _rms_norm(builder: Builder, node: Node) -> None:
    x, scale = node[0], node.optional(1)
    rank = len(node.attrs.get("normalized_shape") or [0])
    normalized = _normalize_rms(builder, x, rank, node.attrs["epsilon"], x.like() if scale else node.out)
    if scale:
        builder.binary("elementwise_mul", normalized, scale, node.out)


def _residual_rms_norm(builder: Builder, node: Node) -> None:
    """`rms_norm` until 3.2. Its weights are flat, and its second result is the sum that it normalises."""
    x, bias, residual, weight, shift = node[0], node.optional(1), node.optional(2), node[3], node.optional(4)
    if node.attrs.get("quant_scale", 0) > 0:
        raise Error("a quantised result is not supported")
    row = x.dims[node.attrs["begin_norm_axis"] :]

    def like_a_row(flat: Value) -> Value:
        return flat if len(row) == 1 else builder.unary("reshape2", flat, flat.like(row), shape=list(row))

    # As in Paddle's kernels, the bias counts only with a residual.
    if residual:
        total = node.results[1]
        total.shape, total.dtype = x.shape, x.dtype
        x = builder.binary("elementwise_add", x, residual, x.like() if bias else total)
        if bias:
            x = builder.binary("elementwise_add", x, like_a_row(bias), total)
    normalized = _normalize_rms(builder, x, len(row), node.attrs["epsilon"], x.like())
    scaled = builder.binary("elementwise_mul", normalized, like_a_row(weight), x.like() if shift else node.out)
    if shift:
        builder.binary("elementwise_add", scaled, like_a_row(shift), node.out)


def _variance(builder: Builder, node: Node) -> None:
    x, axes, keep = node[0], node.attrs["axis"], node.attrs["keepdim"]
    out = node.out.like() if node.type == "std" else node.out
    deviation = builder.binary("elementwise_sub", x, _reduce(builder, "reduce_mean", x, axes, True), x.like())
    total = _reduce(builder, "reduce_sum", builder.unary("square", deviation), axes, keep)
    count = _reduce(builder, "reduce_sum", builder.unary("fill_any_like", x, value=1.0), axes, keep)
    freedom = builder.unary("relu", builder.scale(count, 1, -node.attrs.get("correction", 0)))
    builder.binary("elementwise_div", total, freedom, out)
    if out is not node.out:
        builder.unary("sqrt", out, node.out)


def _nansum(builder: Builder, node: Node) -> None:
    x = builder.as_dtype(node[0], node.out.dtype)
    missing, zeros = builder.unary("isnan_v2", x, x.like(dtype="bool")), builder.unary("fill_any_like", x, value=0.0)
    numbers = builder.op("where", {"Condition": missing, "X": zeros, "Y": x}, x.like())
    _reduce(builder, "reduce_sum", numbers, node.attrs["axis"], node.attrs["keepdim"], node.out)


def _extreme_with_index(builder: Builder, node: Node) -> None:
    which, (values, indices) = node.type[:3], node.results
    axis, keep, flatten = node.attrs["dim"], node.attrs["keepdim"], node.attrs["flatten"]
    _reduce(builder, f"reduce_{which}", node[0], [] if flatten else [axis], keep, values)
    builder.unary(
        f"arg_{which}", node[0], indices, axis=axis, keepdims=keep, flatten=flatten, dtype=dtype_code(indices)
    )


def _lp_pool(builder: Builder, node: Node) -> None:
    x, attrs = node[0], dict(node.attrs)
    order = attrs.pop("norm_type")
    pool = Rule("pool2d", "X", rename="kernel_size=ksize")
    if math.isinf(order):
        pool.apply(builder, replace(node, attrs=attrs), pooling_type="max")
        return
    powers = builder.unary("pow", x, factor=order)
    if attrs["ceil_mode"]:
        # An average over a window that overhangs has a smaller divisor, so give every window its full size.
        (top, left), (down, across) = attrs["paddings"], attrs["strides"]
        margins = [top, top + down - 1, left, left + across - 1]
        paddings = [0, 0, *margins, 0, 0] if attrs["data_format"] == "NHWC" else [0, 0, 0, 0, *margins]
        powers = builder.unary("pad", powers, x.like((-1,) * 4), paddings=paddings, pad_value=0.0)
        attrs |= {"ceil_mode": False, "paddings": [0, 0]}
    means = Node("pool2d", [powers], [node.out.like()], attrs)
    window = pool.apply(builder, means, pooling_type="avg", exclusive=False)["ksize"]
    builder.unary("pow", builder.scale(means.out, math.prod(window)), node.out, factor=1 / order)


def _slogdet(builder: Builder, node: Node) -> None:
    both = builder.op("slogdeterminant", {"Input": node[0]}, node.out.like((2, *node.out.dims)))
    builder.emit("unstack", {"X": both}, {"Y": node.results}, {"axis": 0, "num": 2})


def _swap_heads(builder: Builder, x: Value, out: Value | None = None) -> Value:
    batch, first, second, size = x.dims
    return builder.unary("transpose2", x, out or x.like((batch, second, first, size)), axis=[0, 2, 1, 3])


def _attention(builder: Builder, node: Node, mask: Value | None, scale: float) -> None:
    """Operands and result are [batch, position, head, feature]. Several query heads may share a key head."""
    query, key, value = (_swap_heads(builder, node[index]) for index in range(3))
    if min(query.dims[1], key.dims[1]) > 0 and query.dims[1] != key.dims[1]:
        repeats = query.dims[1] // key.dims[1]
        key, value = (
            builder.unary("repeat_interleave", x, x.like(query.dims[:2] + x.dims[2:]), Repeats=repeats, dim=1)
            for x in (key, value)
        )
    if scale <= 0 and query.dims[3] <= 0:
        raise Error("the size of a head is not declared")
    scores = _matmul(builder, query, key, query.like(query.dims[:3] + key.dims[2:3]), trans_y=True)
    scores = builder.scale(scores, scale if scale > 0 else query.dims[3] ** -0.5)
    if mask:
        scores = builder.binary("elementwise_add", scores, mask, scores.like())
    if node.attrs["causal"]:
        hidden = builder.unary("fill_any_like", scores, value=-math.inf)
        if node.type == "flash_attn":
            # The last query sees the last key, whatever their numbers: that is the triangle turned round.
            hidden = builder.unary("flip", builder.unary("tril_triu", hidden, lower=True, diagonal=-1), axis=[2, 3])
        else:
            hidden = builder.unary("tril_triu", hidden, lower=False, diagonal=1)
        scores = builder.binary("elementwise_add", scores, hidden, scores.like())
    weights = builder.unary("softmax", scores, axis=-1)
    _swap_heads(builder, _matmul(builder, weights, value, query.like(query.dims[:3] + value.dims[3:])), node.out)


def _efficient_attention(builder: Builder, node: Node) -> None:
    if any(node.operands[4:8]):
        raise Error("packed sequences are not supported")
    _attention(builder, node, node.optional(3), node.attrs["scale"])


TRANSLATIONS: dict[str, Translation] = {
    **dict.fromkeys(("rms_norm", "fast_rms_norm", "fused_rms_norm_ext"), _rms_norm),
    **dict.fromkeys(("var", "std", "variance"), _variance),
    **dict.fromkeys(("max_with_index", "min_with_index"), _extreme_with_index),
    "baddbmm": _baddbmm,
    "conv2d_transpose_bias": _biased(Rule("conv2d_transpose", "Input Filter", Ints("output_size"), out="Output")),
    "depthwise_conv2d_bias": _biased(Rule("depthwise_conv2d", "Input Filter", out="Output")),
    "depthwise_conv3d_bias": _biased(Rule("conv3d", "Input Filter", out="Output")),
    "flash_attn": lambda builder, node: _attention(builder, node, node.optional(4), 0),
    "fused_rms_norm_quant": _residual_rms_norm,
    "linear_v2": _linear,
    "lp_pool2d": _lp_pool,
    "memory_efficient_attention": _efficient_attention,
    "nansum": _nansum,
    "slogdet_v2": _slogdet,
    "swiglu": _swiglu,
}
