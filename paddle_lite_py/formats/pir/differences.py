"""Operations that Paddle 2.6 has with another meaning, or with attributes that must be worked out."""

from dataclasses import replace

import numpy as np

from ...framework import Error
from ...framework.limits import top_level
from .builder import Builder, Translation
from .graph import Node
from .rules import Inputs, Ints, Rule

# Paddle 3 computes these in floating point for any input; 2.6 takes no integers, or gives integers back.
_FLOAT_VALUED = """
    acos acosh asin asinh atan atanh cos cosh digamma erf erfinv exp expm1 lgamma log log10 log1p log2 reciprocal rsqrt
    sigmoid sin sinh sqrt tan tanh
"""


def _float_valued(op_type: str) -> Translation:
    return lambda b, node: b.unary(op_type, b.as_dtype(node[0], node.out.dtype), node.out)


def _divide(builder: Builder, node: Node) -> None:
    x, y = (builder.as_dtype(node[index], node.out.dtype) for index in (0, 1))
    builder.binary("elementwise_div", x, y, node.out)


def _rounding(rule: Rule) -> Translation:
    """Paddle 3 also takes integers, and leaves them as they are."""
    return lambda b, node: rule(b, node) if node[0].is_float else b.unary("assign", node[0], node.out)


def _shape64(builder: Builder, node: Node) -> None:
    builder.cast(builder.op("shape", {"Input": node[0]}, node.out.like(dtype="int32")), node.out)


def _arange(builder: Builder, node: Node) -> None:
    """2.6 takes the dtype from the operands."""
    out = node.out
    exact = all(np.can_cast(np.dtype(node[index].dtype), np.dtype(out.dtype), "same_kind") for index in range(3))
    counted = out if exact else out.like(dtype="float64")
    bounds = {slot: builder.as_dtype(node[i], counted.dtype) for i, slot in enumerate(("Start", "End", "Step"))}
    builder.op("range", bounds, counted)
    if counted is not out:
        builder.cast(counted, out)


def _reduction(op_type: str, *axes: Ints) -> Translation:
    """`axes` is given where they are an operand and not an attribute."""
    rule = Rule(op_type, "X", *axes, rename="axis=dim keepdim=keep_dim dtype=")

    def translate(builder: Builder, node: Node) -> None:
        # The result's dtype may be asked for, or be wider than the input's, as for a sum of booleans.
        widened = replace(node, operands=[builder.as_dtype(node[0], node.out.dtype), *node.operands[1:]])
        attrs = rule.apply(builder, widened)
        attrs["reduce_all"] = attrs.get("reduce_all", False) or attrs.get("dim") == []

    return translate


def _logsumexp(builder: Builder, node: Node) -> None:
    Rule("logsumexp", "X").apply(builder, node, reduce_all=node.attrs["reduce_all"] or not node.attrs["axis"])


def _resize(op_type: str) -> Translation:
    def translate(builder: Builder, node: Node) -> None:
        attrs = dict(node.attrs)
        attrs["data_layout"] = attrs.pop("data_format")
        inputs: Inputs = {"X": node[0]}
        if size := node.optional(2) or node.optional(1):
            Ints("size", "OutSize", "SizeTensor", "int32").bind(builder, size, inputs, attrs)
            attrs.update(zip(("out_w", "out_h", "out_d"), reversed(attrs.pop("size", [])), strict=False), scale=[])
        elif scale := node.optional(3):
            inputs["Scale"] = builder.as_dtype(scale, "float32")
        builder.emit(op_type, inputs, {"Out": node.out}, attrs)

    return translate


def _unique(builder: Builder, node: Node) -> None:
    # Paddle declares the wrong dtype for two of the results.
    node.out.dtype, node.results[2].dtype = node[0].dtype, node.results[1].dtype or node.results[3].dtype
    Rule("unique", "X", out="Out Indices? Index Counts?").apply(builder, node, is_sorted=True)


def _thresholded_relu(builder: Builder, node: Node) -> None:
    x, threshold, value = node[0], node.attrs["threshold"], node.attrs.get("value", 0.0)
    if not value:
        builder.unary("thresholded_relu", x, node.out, threshold=threshold)
        return
    above = builder.binary("greater_than", x, builder.fill(threshold, x.like(())), x.like(dtype="bool"))
    builder.op("where", {"Condition": above, "X": x, "Y": builder.unary("fill_any_like", x, value=value)}, node.out)


def _nanmedian(builder: Builder, node: Node) -> None:
    """2.6 has only the mean of the middle two, and its positions are for gradients alone."""
    if node.attrs.get("mode", "avg") == "avg" and not node.results[1].used:
        Rule("nanmedian", "X", rename="mode=")(builder, node)
    else:
        Rule("median", "X", out="Out MedianIndex?", ignore_nan=True)(builder, node)


def _deformable_conv(builder: Builder, node: Node) -> None:
    op_type = "deformable_conv" if node.optional(3) else "deformable_conv_v1"
    Rule(op_type, "Input Offset Filter Mask", out="Output")(builder, node)


def _truncated_gaussian(builder: Builder, node: Node) -> None:
    if (node.attrs.get("a", -2), node.attrs.get("b", 2)) != (-2, 2):
        raise Error("bounds other than -2 and 2 are not supported")
    Rule(node.type, rename="a= b=")(builder, node)


def _linear_quantization(builder: Builder, node: Node) -> None:
    """Paddle 3 takes the largest level from `qmax`, and 2.6 from the bit length."""
    top = node.attrs.get("qmax", top_level(node.attrs["bit_length"]))
    if top & (top + 1):
        raise Error(f"a qmax of {top} is not that of an integer type; float8 is not supported")
    rule = Rule(node.type, "X Scale ZeroPoint _ _", out="Y", rename="qmin= qmax=")
    rule.apply(builder, node, bit_length=top.bit_length() + 1)


TRANSLATIONS: dict[str, Translation] = {
    **{name: _float_valued(name) for name in _FLOAT_VALUED.split()},
    **{name: _reduction(f"reduce_{name}", Ints("dim")) for name in ("sum", "mean", "max", "min", "prod")},
    **{name: _reduction(f"reduce_{name}") for name in ("all", "any", "amax", "amin")},
    **{
        f"{method}_interp": _resize(f"{method}_interp_v2")
        for method in ("nearest", "linear", "bilinear", "bicubic", "trilinear")
    },
    **{name: _rounding(Rule(name, "X")) for name in ("ceil", "floor", "trunc")},
    **dict.fromkeys(("round", "rint"), _rounding(Rule("round", "X", newer={"decimals": 0}, half_to_even=True))),
    "arange": _arange,
    "deformable_conv": _deformable_conv,
    "dequantize_linear": _linear_quantization,
    "divide": _divide,
    "gammaln": _float_valued("lgamma"),
    "interp_antialias": _resize("interp_antialias"),
    "logsumexp": _logsumexp,
    "nanmedian": _nanmedian,
    "quantize_linear": _linear_quantization,
    "shape64": _shape64,
    "thresholded_relu": _thresholded_relu,
    "truncated_gaussian_random": _truncated_gaussian,
    "unique": _unique,
}
