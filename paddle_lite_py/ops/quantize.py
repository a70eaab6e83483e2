"""Quantisation as PaddleSlim exports it, simulated in floating point.

A scale is the largest magnitude, which maps to `2 ** (bits - 1) - 1`. Stored scales are read and never updated.
"""

import math

import numpy as np

from .._native.operator import Operator, normalize_axis, register
from ..framework import Error
from ..framework.access import array_in
from ..framework.limits import top_level
from ._operands import Operand
from ._rules import KeepsType, Shape, any_below, declare_like, differ, shapes_differ

_TIES_TO_EVEN, _TIES_AWAY = 0, 1


def _channel_axis(scale: Operand, x: Operand, axis: int) -> int:
    """`axis` counted from the front, if there is a scale for each of its indices."""
    axis = normalize_axis(axis, len(x.shape))
    if differ(scale.size, x.shape[axis]):
        raise Error(f"there are {scale.size} scales for the {x.shape[axis]} channels of axis {axis}")
    return axis


def _along(scale: np.ndarray, x: np.ndarray, axis: int | None) -> np.ndarray:
    """`scale`, shaped to broadcast over `x`: one value, or one for each index of `axis`."""
    if axis is None:
        return scale.ravel()[0]
    return scale.reshape(-1, *[1] * (x.ndim - _channel_axis(scale, x, axis) - 1))


def _abs_max(x: np.ndarray, axis: int | None) -> np.ndarray:
    kept = None if axis is None else normalize_axis(axis, x.ndim)
    return np.abs(x).max(tuple(other for other in range(x.ndim) if other != kept), initial=0).reshape(-1)


def _to_levels(x: np.ndarray, scale: np.ndarray, top: int, round_type: int) -> np.ndarray:
    """The order of operations is Paddle's, because it decides which way a near tie goes."""
    factor = top * (1 / np.where(scale <= 1e-30, scale + 1e-6, scale).astype(x.dtype))
    if round_type == _TIES_TO_EVEN:
        return np.clip(np.rint(x * factor.astype(x.dtype)), -top - 1, top)
    levels = np.clip(x, -scale, scale) * factor.astype(x.dtype)
    # Adding a whole half would round the float just below 0.5 up.
    return np.trunc(levels + np.copysign(np.nextafter(x.dtype.type(0.5), x.dtype.type(0)), levels))


class _Quantize(KeepsType):
    """Rounds X to whole numbers, and scales them back if the type says `dequantize`."""

    lod_from = "X"

    def prepare(self) -> None:
        self.top = top_level(self.attr("bit_length", 8))
        self.round_type = self.choice("round_type", _TIES_AWAY, (_TIES_TO_EVEN, _TIES_AWAY))

    def quantize(self, x: np.ndarray, scale: np.ndarray, axis: int | None = None) -> None:
        scale = _along(scale.astype(x.dtype, copy=False), x, axis)
        levels = _to_levels(x, scale, self.top, self.round_type)
        self.set_output("Out", levels * scale / x.dtype.type(self.top) if "dequantize" in self.type else levels)


@register(
    "fake_quantize_abs_max",
    "fake_quantize_dequantize_abs_max",
    "fake_channel_wise_quantize_abs_max",
    "fake_channel_wise_quantize_dequantize_abs_max",
)
class QuantizeByOwnRange(_Quantize):
    def _axis(self) -> int | None:
        return self.attr("quant_axis", 0) if "channel_wise" in self.type else None

    def _infer(self) -> None:
        super()._infer()
        x, axis = self._type("X"), self._axis()
        count = 1 if axis is None or not x.rank else x.shape[normalize_axis(axis, x.rank)]
        self._declare("OutScale", [count], x.dtype, lod_level=0)

    def compute(self) -> None:
        x, axis = self.input("X"), self._axis()
        scale = _abs_max(x, axis)
        self.quantize(x, scale, axis)
        self.set_output("OutScale", scale, [])


@register(
    "fake_quantize_range_abs_max",
    "fake_quantize_moving_average_abs_max",
    "fake_quantize_dequantize_moving_average_abs_max",
)
class QuantizeByStoredRange(_Quantize):
    def _infer(self) -> None:
        super()._infer()
        scale = self._type("InScale")
        self._declare("OutScale", scale.shape, scale.dtype, lod_level=0)

    def compute(self) -> None:
        scale = self.input("InScale")
        self.quantize(self.input("X"), scale)
        # OutScale is usually a stored weight, which Paddle leaves alone and other threads may be reading.
        if any(array_in(variable) is None for variable in self.output_vars("OutScale")):
            self.set_output("OutScale", scale, [])


@register("moving_average_abs_max_scale")
class MovingAverageAbsMaxScale(KeepsType):
    """It only observes, and only in training."""

    lod_from = "X"

    def compute(self) -> None:
        self.set_output("Out", self.input("X"))


@register("fake_dequantize_max_abs", "dequantize_abs_max")
class DequantizeByRange(Operator):
    lod_from = "X"

    def _infer(self) -> None:
        declare_like(self, "Out", "X", self._type("Scale").dtype)

    def compute(self) -> None:
        x, scale = self.input("X"), self.input("Scale")
        scaled = x.astype(scale.dtype, copy=False) * _along(scale, x, None)
        self.set_output("Out", scaled / scale.dtype.type(self.attr("max_range")))


@register("fake_channel_wise_dequantize_max_abs")
class FakeChannelWiseDequantizeMaxAbs(Operator):
    """Scales holds a weight's channel scales; with an activation's scale after them, X is the product of the two."""

    lod_from = "X"

    def _infer(self) -> None:
        declare_like(self, "Out", "X", self._type("Scales").dtype)

    def compute(self) -> None:
        x, scales, bits = self.input("X"), self.input_list("Scales"), self.attr("quant_bits", [8])
        if len(scales) not in (1, 2) or len(bits) < len(scales):
            raise Error(f"expected one or two Scales and as many quant_bits; got {len(scales)} and {bits}")
        axis = self.attr("quant_axis", 0) if len(scales) == 1 else max(self.attr("x_num_col_dims", 1), 1)
        scaled = x.astype(scales[0].dtype, copy=False) * _along(scales[0], x, axis)
        if len(scales) == 2:
            scaled *= _along(scales[1], x, None)
        self.set_output("Out", scaled / scaled.dtype.type(math.prod(map(top_level, bits[: len(scales)]))))


@register("quantize_linear", "dequantize_linear")
class LinearQuantization(Operator):
    """As in Paddle, ZeroPoint is not read."""

    lod_from = "X"

    def prepare(self) -> None:
        self.top = self.attr("qmax", None) or top_level(self.attr("bit_length", 8))
        self.round_type = self.choice("round_type", _TIES_TO_EVEN, (_TIES_TO_EVEN, _TIES_AWAY))
        if self.type == "quantize_linear" and self.round_type == _TIES_TO_EVEN and self.top in (448, 57344):
            raise Error("float8 quantisation is not supported")

    def _infer(self) -> None:
        dtype = self._type("X").dtype
        if not self.attr("only_observer", False):
            if (axis := self.attr("quant_axis", 0)) >= 0:
                _channel_axis(self._type("Scale"), self._type("X"), axis)
            if self.type == "dequantize_linear":
                dtype = self._type("Scale").dtype
        declare_like(self, "Y", "X", dtype)

    def compute(self) -> None:
        x = self.input("X")
        if self.attr("only_observer", False):
            self.set_output("Y", x)
            return
        axis = self.attr("quant_axis", 0)
        scale = _along(self.input("Scale"), x, None if axis < 0 else axis)
        if self.type == "quantize_linear":
            self.set_output("Y", _to_levels(x, scale.astype(x.dtype), self.top, self.round_type))
        else:
            self.set_output("Y", x.astype(scale.dtype, copy=False) * scale / scale.dtype.type(self.top))


@register("dequantize_log")
class DequantizeLog(Operator):
    """The low seven bits of X index Dict, and the top one is the sign."""

    lod_from = "X"

    def _infer(self) -> None:
        declare_like(self, "Out", "X", self._type("Dict").dtype)

    def compute(self) -> None:
        x = self.input("X")
        if x.dtype != np.int8:
            raise Error("X must be int8")
        magnitudes = self.input("Dict").ravel()[x & 127]
        self.set_output("Out", np.where(x < 0, -magnitudes, magnitudes))


@register("lookup_table_dequant")
class LookupTableDequant(Operator):
    """A row of W is its minimum, its maximum, and then four one-byte values in each float32."""

    lod_from = "Ids"

    @staticmethod
    def _out_shape(table: Operand, ids: Operand) -> Shape:
        is_table = table.dtype == np.float32 and len(table.shape) == 2 and not any_below(3, table.shape[1:])
        if not is_table or shapes_differ(ids.shape[-1:], [1]):
            raise Error("W must be a float32 matrix of three or more columns, and the last dimension of Ids must be 1")
        return (*ids.shape[:-1], 4 * (table.shape[1] - 2))

    def _infer(self) -> None:
        self._declare("Out", self._out_shape(self._type("W"), self._type("Ids")), np.float32)

    def compute(self) -> None:
        table, ids = self.input("W"), self.input("Ids")
        out = np.zeros(self._out_shape(table, ids), np.float32)
        padding_idx = self.attr("padding_idx", -1)
        wanted = (ids[..., 0] != padding_idx) | (padding_idx == -1)
        indices = ids[..., 0][wanted]
        if indices.size and not 0 <= indices.min() <= indices.max() < len(table):
            raise Error(f"ids from {indices.min()} to {indices.max()} do not fit a table of {len(table)} rows")
        rows = table[indices]
        low, high, codes = rows[:, :1], rows[:, 1:2], np.ascontiguousarray(rows[:, 2:]).view(np.uint8)
        out[wanted] = (high - low) / 256 * codes + low
        self.set_output("Out", out)


@register("quantizer_observe")
class QuantizerObserve(Operator):
    """Shows X to the function in attribute `watcher`. The quantiser calibrates with it, and no file holds it."""

    pure = False

    def _infer(self) -> None:
        """It has no results."""

    def compute(self) -> None:
        self.attr("watcher")(self.input("X"))
