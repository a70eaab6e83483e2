"""Refuse what Paddle's predictor saves after it has fused operators for oneDNN.

Some fusions are only attributes of an ordinary operator, which would run here without them to a wrong answer.
"""

from typing import Any

from ..framework import Error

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


def refuse_fusion(op_type: str, attrs: dict[str, Any], on_onednn: bool) -> None:
    """Only an operator that is assigned to oneDNN heeds its fusing attributes."""
    if op_type in _FUSED_OPERATORS:
        found = op_type
    elif on_onednn and (attribute := _fusing_attribute(op_type, attrs)):
        found = f"{op_type} with {attribute}"
    else:
        return
    raise Error(
        f"this model was optimized for oneDNN, as by enable_save_optim_model (it has {found}); "
        "load the original model instead"
    )


def _fusing_attribute(op_type: str, attrs: dict[str, Any]) -> str | None:
    if attrs.get("fused_output_scale", 1) != 1:
        return "fused_output_scale"
    # fc has an attribute of this name on every device.
    if op_type != "fc" and attrs.get("activation_type"):
        return "activation_type"
    return next((name for name in _FUSING_ATTRS if attrs.get(name)), None)
