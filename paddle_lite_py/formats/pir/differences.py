"""Operations that Paddle 2.6 has with another meaning, or with attributes that must be worked out."""

from dataclasses import replace

import numpy as np

from .builder import Builder, Translation, converted, dtype_code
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


def _floor_divide(builder: Builder, node: Node) -> None:
    """2.6 rounds the quotient toward zero, so take the remainder away first: then there is nothing to round."""
    x, y, out = node[0], node[1], node.out
    whole = builder.binary("elementwise_sub", x, builder.binary("elementwise_mod", x, y, out.like()), out.like())
    if np.dtype(out.dtype).kind == "f":
        builder.unary("round", builder.binary("elementwise_div", whole, y, out.like()), out)
    else:
        builder.binary("elementwise_floordiv", whole, y, out)


def _round(builder: Builder, node: Node) -> None:
    x, out, factor = node[0], node.out, 10.0 ** node.attrs.get("decimals", 0)
    if np.dtype(x.dtype).kind != "f" and factor >= 1:
        builder.unary("assign", x, out)
    elif factor == 1:
        builder.unary("round", x, out, half_to_even=True)
    else:
        # The power of ten is kept whole, since its reciprocal is not exact.
        power = builder.fill(max(factor, round(1 / factor)), x.like(()))
        there, back = ("elementwise_mul", "elementwise_div")[:: 1 if factor > 1 else -1]
        rounded = builder.unary("round", builder.binary(there, x, power, x.like()), half_to_even=True)
        builder.binary(back, rounded, power, out)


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


def _reduction(op_type: str) -> Translation:
    rule = Rule(op_type, "X", Ints("dim"), rename="axis=dim keepdim=keep_dim dtype=")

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


_SLICES = [Ints(name, list_slot=f"{name.title()}TensorList") for name in ("starts", "ends", "steps")]
_SET_VALUE, _SET_TENSOR = Rule("set_value", "Input", *_SLICES), Rule("set_value", "Input ValueTensor", *_SLICES)


def _set_value(builder: Builder, node: Node) -> None:
    values = converted(node.attrs["values"], node.out.dtype)
    _SET_VALUE.apply(builder, node, dtype=dtype_code(node.out), values=values)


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


def _frobenius_norm(builder: Builder, node: Node) -> None:
    squares = Node("sum", [builder.unary("square", node[0]), node.optional(1)], [node.out.like()], node.attrs)
    _reduction("reduce_sum")(builder, replace(squares, attrs={"keepdim": node.attrs["keep_dim"], **_axis_of(node)}))
    builder.unary("sqrt", squares.out, node.out)


def _axis_of(node: Node) -> dict[str, object]:
    return {name: node.attrs[name] for name in ("axis", "reduce_all") if name in node.attrs}


def _histogram(builder: Builder, node: Node) -> None:
    attrs = {name: value for name, value in node.attrs.items() if name != "density" or value}
    builder.emit("histogram", {"X": node[0], "Weight": node.optional(1)}, {"Out": node.out}, attrs)


TRANSLATIONS: dict[str, Translation] = {
    **{name: _float_valued(name) for name in _FLOAT_VALUED.split()},
    **{name: _reduction(f"reduce_{name}") for name in ("sum", "mean", "max", "min", "prod", "all", "any")},
    **{name: _reduction(f"reduce_{name}") for name in ("amax", "amin")},
    **{
        f"{method}_interp": _resize(f"{method}_interp_v2")
        for method in ("nearest", "linear", "bilinear", "bicubic", "trilinear")
    },
    "arange": _arange,
    "divide": _divide,
    "floor_divide": _floor_divide,
    "frobenius_norm": _frobenius_norm,
    "gammaln": _float_valued("lgamma"),
    "histogram": _histogram,
    "logsumexp": _logsumexp,
    "range_v2": Rule("range_v2", "Start End Step"),
    "rint": _round,
    "round": _round,
    "set_value": _set_value,
    "set_value_with_tensor": lambda b, node: _SET_TENSOR.apply(b, node, dtype=dtype_code(node.out)),
    "shape64": _shape64,
    "thresholded_relu": _thresholded_relu,
    "unique": _unique,
}
