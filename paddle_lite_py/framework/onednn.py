"""Recognize what Paddle's predictor saves after it has fused operators for oneDNN.

Some fusions are only attributes of an ordinary operator, which would run here without them to a wrong answer.
"""

from typing import Any

from .descs import OpDesc
from .errors import Error

_FUSED_OPERATORS = frozenset(
    {
        *("fused_conv2d", "fused_conv3d", "fused_matmul", "fused_softplus", "fused_transpose", "multi_gru"),
        *(f"fused_elementwise_{name}" for name in ("add", "sub", "mul", "div")),
        *("quantize", "dequantize", "requantize"),
    }
)
# Each means nothing when it is false or empty.
_FUSING_ATTRS = (
    *("fuse_activation", "fuse_activation_type", "fuse_relu", "fuse_with_relu", "fuse_brelu"),
    *("fuse_residual_connection", "fused_reshape2_shape", "fused_squeeze2_axes", "fused_unsqueeze2_axes"),
    *(f"fused_{change}_{slot}" for change in ("reshape", "transpose") for slot in ("X", "Y", "Out")),
)


def fusion_in(op: OpDesc) -> str | None:
    """Words for the fusion, if it has one. Only an operator that is assigned to oneDNN heeds its fusing attributes."""
    if op.type in _FUSED_OPERATORS:
        return op.type
    on_onednn = op.attrs.get("use_mkldnn") or op.attrs.get("use_onednn")
    attribute = fusing_attribute(op.type, op.attrs) if on_onednn else None
    return attribute and f"{op.type} with {attribute}"


def refusal(fusion: str) -> Error:
    return Error(
        f"this model was optimized for oneDNN, as by enable_save_optim_model (it has {fusion}); "
        "load the original model instead"
    )


def fusing_attribute(op_type: str, attrs: dict[str, Any]) -> str | None:
    if attrs.get("fused_output_scale", 1) != 1:
        return "fused_output_scale"
    # fc has an attribute of this name on every device.
    if op_type != "fc" and attrs.get("activation_type"):
        return "activation_type"
    return next((name for name in _FUSING_ATTRS if attrs.get(name)), None)
