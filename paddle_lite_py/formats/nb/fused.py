"""Take apart the operators that Lite's optimizer fuses. Each rule ends with the operator that gives the result."""

import numpy as np

from ...framework import Error, OpDesc
from ...framework.dtypes import code_of
from ..packed_weights import CONVOLUTIONS, TRANSPOSED_CONVOLUTIONS
from .chain import Chain, Rule

# For each activation, its own attribute names and those that it has on a fused convolution.
_CONV_ACTIVATIONS = {
    "relu6": {"threshold": "fuse_brelu_threshold"},
    "leaky_relu": {"alpha": "leaky_relu_alpha"},
    "hard_swish": {"threshold": "hard_swish_threshold", "scale": "hard_swish_scale", "offset": "hard_swish_offset"},
    "hard_sigmoid": {"slope": "slope", "offset": "offset"},
    "swish": {"beta": "swish_scale"},
}
_ACTIVATIONS = {"relu", "sigmoid", "tanh", "abs", "gelu", *_CONV_ACTIVATIONS}


def _activate(chain: Chain, x: str, kind: str, **attrs: object) -> str:
    if kind and kind not in _ACTIVATIONS:
        raise Error(f"fused activation {kind!r} is not supported")
    return chain.add(kind, {"X": x}, **attrs) if kind else x


def _prelu(chain: Chain, x: str, op: OpDesc, slot: str) -> str:
    return chain.add("prelu", {"X": x, "Alpha": op.inputs.pop(slot)[0]}, mode=op.attrs.pop("prelu_mode"))


def _trailing_activation(chain: Chain, x: str, op: OpDesc) -> str:
    """`activation_type`, whose one parameter is always called `alpha`."""
    kind, alpha = op.attrs.pop("activation_type", ""), op.attrs.pop("alpha", None)
    op.attrs.pop("fuse_relu", None)
    if kind == "prelu":
        return _prelu(chain, x, op, "Alpha")
    if kind in ("hard_swish", "hard_sigmoid", "swish"):
        raise Error(f"fused activation {kind!r} is not supported here, nor by Paddle-Lite")
    parameter = {"relu6": "threshold", "leaky_relu": "alpha"}.get(kind)
    return _activate(chain, x, kind, **({parameter: alpha} if parameter and alpha is not None else {}))


def _scale(chain: Chain, x: str, scale: float, bias: float) -> str:
    return chain.add("scale", {"X": x}, scale=scale, bias=bias, bias_after_scale=True)


def _convolution(chain: Chain, op: OpDesc) -> None:
    x = chain.keep(op, "Output")
    for bias in op.inputs.pop("Bias", []):
        if bias in chain.weights and np.ndim(chain.weights[bias]) != 1:
            bias = chain.constant(np.ravel(chain.weights[bias]))
        x = chain.add("elementwise_add", {"X": x, "Y": bias}, axis=-1 if op.attrs.get("data_format") == "NHWC" else 1)
    kind = op.attrs.pop("act_type", "")
    if not op.attrs.pop("with_act", False):
        kind = "relu" if op.attrs.get("fuse_relu") else ""
    op.attrs.pop(f"fuse_{kind}", None)
    if kind == "prelu":
        x = _prelu(chain, x, op, "Prelu_alpha")
    else:
        x = _activate(
            chain, x, kind, **{own: op.attrs.pop(fused) for own, fused in _CONV_ACTIVATIONS.get(kind, {}).items()}
        )
    x = _activate(chain, x, op.attrs.pop("scale_activation_type", ""))
    if residual := op.attrs.pop("fuse_elementwise_op_type", ""):
        x = chain.add("elementwise_add", {"X": op.inputs.pop("SecondInput")[0], "Y": x}, axis=-1)
        # Of the activations that follow a residual, only relu is fused.
        _activate(chain, x, "relu" if residual.startswith("fusion_") else "")


def _linear(chain: Chain, op: OpDesc, x: str, weight: str, bias: list[str]) -> str:
    # An fc made from a matmul multiplies the last axis, whatever its in_num_col_dims says.
    if op.attrs.get("op_type") in ("matmul", "matmul_v2"):
        x = chain.add("matmul_v2", {"X": x, "Y": weight}, trans_x=False, trans_y=False)
        return chain.add("elementwise_add", {"X": x, "Y": bias[0]}, axis=-1) if bias else x
    attrs = {"in_num_col_dims": op.attrs["in_num_col_dims"], "padding_weights": op.attrs.get("padding_weights", False)}
    return chain.add("fc", {"Input": x, "W": weight, **({"Bias": bias[0]} if bias else {})}, **attrs)


def _fc(chain: Chain, op: OpDesc) -> None:
    _trailing_activation(chain, _linear(chain, op, op.inputs["Input"][0], op.inputs["W"][0], op.input("Bias")), op)


def _scale_with_activation(chain: Chain, op: OpDesc) -> None:
    x = _trailing_activation(chain, chain.keep(op, "Out"), op)
    op.attrs.pop("threshold", None)
    if op.attrs.pop("fuse_scaleact", False):
        _scale(chain, x, op.attrs.pop("scale1"), op.attrs.pop("bias1"))


def _elementwise(chain: Chain, op: OpDesc) -> None:
    op.type = op.type.removeprefix("fusion_").removesuffix("_activation")
    x = chain.keep(op, "Out")
    if op.attrs.pop("fuse_scale", False):
        x = _trailing_activation(chain, _scale(chain, x, op.attrs.pop("scale"), op.attrs.pop("bias")), op)
    _activate(chain, x, op.attrs.pop("act_type", ""))


def _instance_norm(chain: Chain, op: OpDesc) -> None:
    _trailing_activation(chain, chain.keep(op, "Y"), op)


def _greater_than(chain: Chain, op: OpDesc) -> None:
    x = chain.keep(op, "Out")
    if op.attrs.pop("fuse_greater_than", False):
        chain.add("cast", {"X": x}, in_dtype=code_of(bool), out_dtype=code_of(np.float32))


def _interpolate(chain: Chain, op: OpDesc) -> None:
    # Folding the size arithmetic leaves one factor where Paddle has a list.
    if isinstance(op.attrs.get("scale"), float):
        op.attrs["scale"] = [op.attrs["scale"]] * 2
        op._attr_types.pop("scale")
    chain.keep(op, "Out")


def _attention(chain: Chain, op: OpDesc) -> None:
    """softmax(Q K' scale + Residual) V, with the weights of Q, K and V side by side in W.

    The int8 form folds every step size into its scales, so that Q, K and V come out as whole numbers.
    """
    attrs, int8 = op.attrs, "fc0_scale" in op.attrs
    weight = np.asarray(chain.weights[op.inputs["W"][0]])
    bias = np.ravel(chain.weights[op.inputs["Bias"][0]])
    if int8:
        weight = weight * (np.array(attrs["fc0_scale"], np.float32) / np.float32(attrs["calib0_scale"][0]))
    heads = []
    for columns, shift in zip(np.split(weight, 3, axis=1), np.split(bias, 3), strict=True):
        x = _linear(chain, op, op.inputs["Input"][0], chain.constant(columns.copy()), [chain.constant(shift.copy())])
        x = chain.add("reshape2", {"X": chain.round_to_steps(x, 1) if int8 else x}, shape=attrs["reshape_shape"])
        heads.append(chain.add("transpose2", {"X": x}, axis=[0, 2, 1, 3]))
    query = _scale(chain, heads[0], attrs["fc1_scale"][0] if int8 else attrs["scale"], 0.0)
    x = chain.add("matmul_v2", {"X": query, "Y": heads[1]}, trans_x=False, trans_y=True)
    x = chain.add("elementwise_add", {"X": x, "Y": op.inputs["Residual"][0]}, axis=-1)
    x = chain.add("softmax", {"X": x}, axis=attrs["softmax_axis"])
    if int8:
        step = attrs["calib1_scale"][0]
        x = _scale(chain, chain.round_to_steps(x, step), attrs["fc2_scale"][0] / step, 0.0)
    chain.add("matmul_v2", {"X": x, "Y": heads[2]}, trans_x=False, trans_y=False)


_ARITHMETIC = ("add", "sub", "mul", "div", "max", "min")

RULES: dict[str, Rule] = {
    **dict.fromkeys(CONVOLUTIONS + TRANSPOSED_CONVOLUTIONS, _convolution),
    **{f"elementwise_{name}": _elementwise for name in _ARITHMETIC},
    **{f"fusion_elementwise_{name}_activation": _elementwise for name in _ARITHMETIC},
    **dict.fromkeys(("bilinear_interp_v2", "nearest_interp_v2"), _interpolate),
    "fc": _fc,
    "scale": _scale_with_activation,
    "instance_norm": _instance_norm,
    "greater_than": _greater_than,
    "fused_attention": _attention,
}
