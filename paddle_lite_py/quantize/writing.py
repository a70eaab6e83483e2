"""Write a quantised network in the operators that PaddleSlim exports."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..framework import BlockDesc, LoDTensor, OpDesc, Program, Scope, VarDesc, dataflow
from ..framework.access import array_of, held_by, hold, lod_of, tensor_of
from ..graph.regions import result_of
from ..passes.patterns import redirected
from .folding import list_outer_reads
from .groups import Group
from .int8 import Int8Layer
from .layers import Layer
from .names import Names
from .network import Network
from .ranges import Range, Ranges
from .rounding import TOP
from .tables import LOOKUPS

_PER_TENSOR = -1


@dataclass
class Plan:
    layers: dict[Layer, Int8Layer] = field(default_factory=dict)
    # Each has the ranges of just the values that are rounded. An int8 layer whose input has none finds
    # one at run time.
    groups: dict[Group, Ranges] = field(default_factory=dict)
    # By name, the levels and the step of each row of an embedding table.
    tables: Mapping[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)


def write(network: Network, plan: Plan) -> Program:
    """The result shares the weights that it has not changed with the network."""
    return _Writer(network, plan).program()


class _Writer:
    """A value may have three forms. The one that has its name is written only if an operator still needs it."""

    def __init__(self, network: Network, plan: Plan) -> None:
        self._network, self._plan, self._source = network, plan, network.program.origin_program
        self._desc, self._scope, self._names = self._source.copy(), Scope(), Names(self._source)
        self._declared = {var.name: var for block in self._desc.blocks for var in block.vars}
        self._block = self._desc.blocks[0]
        self._group_of = {name: group for group in plan.groups for name in group.channels}
        # The names of the form with factors, and of the rounded form.
        self._scaled: dict[str, str] = {}
        self._rounded: dict[str, str] = {}
        self._constants: dict[tuple[Any, ...], str] = {}

    def program(self) -> Program:
        for index in dataflow.reachable_blocks(self._source):
            self._block = self._desc.blocks[index]
            self._block.ops = []
            for op in self._source.blocks[index].ops:
                self._write(op)
        self._finish()
        return Program(self._desc, self._scope)

    # Operators

    def _write(self, op: OpDesc) -> None:
        result, layer = result_of(op), self._network.layer(op)
        group = self._group_of.get(result)
        if group and result in group.carriers:
            self._write_carrier(op, group)
        elif layer:
            self._write_layer(layer)
        elif op.type == "layer_norm" and self._absorbs_factor(result) and self._has_affine(op):
            self._write_layer_norm(op)
        else:
            self._block.ops.append(self._with_int8_table(op.copy()))
        for name in dataflow.own_writes(op):
            if name in self._group_of:
                self._write_forms(name)

    def _write_carrier(self, op: OpDesc, group: Group) -> None:
        result = result_of(op)
        carrier, factor = group.carriers[result], self._factor(result)
        operands = {name: self._rounded.get(name, self._scaled[name]) for name in carrier.operands}
        self._scaled[result] = result if factor is None else self._variable(result, "scaled")
        if carrier.gate and factor is not None:
            change = factor / np.asarray(self._factor(carrier.operands[0]))
            if (change != 1).any():
                operands[carrier.gate] = self._variable(carrier.gate, "scaled")
                self._by_channel("elementwise_mul", carrier.gate, change, group.axis, operands[carrier.gate])
        written = op.copy()
        written.inputs = {slot: [operands.get(name, name) for name in names] for slot, names in op.inputs.items()}
        written.outputs["Out"] = [self._scaled[result]]
        self._block.ops.append(written)

    def _write_layer(self, layer: Layer) -> None:
        result, factor = layer.result, np.ones(len(layer.bias))
        absorbs = self._absorbs_factor(result) and self._group_of[result].axis == layer.axis
        if absorbs and (own := self._factor(result)) is not None and own.shape == factor.shape:
            factor, self._scaled[result] = own, self._variable(result, "scaled")
        result = self._scaled.get(result, result)
        if int8 := self._plan.layers.get(layer):
            source, bias = self._rounded.get(layer.source) or self._round_at_run_time(layer), int8.bias
            levels = layer.as_stored(int8.levels)
            weights = self._dequantized(layer.weights_name, levels, int8.steps * factor, int(layer.is_product))
        else:
            (source, weights), bias = self._float_operands(layer, factor), layer.bias
        product = self._variable(layer.result, "product") if bias.any() else result
        self._block.ops.append(_product(layer, source, weights, product))
        if bias.any():
            self._by_channel("elementwise_add", product, bias * factor, layer.axis, result)

    def _float_operands(self, layer: Layer, factor: np.ndarray) -> tuple[str, str]:
        """It reads its input before the rounding."""
        source, weights, scale = layer.source, layer.weights, layer.scale * factor
        if self._takes_factor(layer) and (undone := self._factor(source)) is not None:
            source, weights = self._scaled[source], weights / layer.by_input(undone.astype(np.float32))
        if (scale != 1).any():
            weights = weights * layer.by_output(scale.astype(np.float32))
        is_as_stored = not any(layer.op.attrs.get(name) for name in ("transpose_W", "padding_weights"))
        if weights is layer.weights and is_as_stored:
            return source, layer.weights_name
        return source, self._constant(layer.weights_name, "folded", layer.as_stored(weights))

    def _has_affine(self, norm: OpDesc) -> bool:
        channels = self._group_of[result_of(norm)].channels[result_of(norm)]
        arrays = [self._network.constant(name) for name in norm.input("Scale") + norm.input("Bias")]
        if len(arrays) != 2 or any(array is None or array.shape != channels.shape for array in arrays):
            return False
        return self._group_of[result_of(norm)].axis == -1 and self._factor(result_of(norm)) is not None

    def _write_layer_norm(self, op: OpDesc) -> None:
        result, written = result_of(op), op.copy()
        self._scaled[result] = self._variable(result, "scaled")
        written.outputs["Y"] = [self._scaled[result]]
        for slot in ("Scale", "Bias"):
            (name,) = op.input(slot)
            values = np.asarray(self._network.constant(name)) * np.asarray(self._factor(result))
            written.inputs[slot] = [self._constant(name, "scaled", values.astype(np.float32))]
        self._block.ops.append(written)

    def _with_int8_table(self, op: OpDesc) -> OpDesc:
        if op.type in LOOKUPS and (name := op.input("W")[0]) in self._plan.tables:
            op.inputs["W"] = [self._dequantized(name, *self._plan.tables[name], axis=0)]
        return op

    # The forms of a value

    def _factor(self, name: str) -> np.ndarray | None:
        group = self._group_of[name]
        ranges = self._plan.groups[group]
        return ranges.factors[group.channels[name]] if ranges.has_factors else None

    def _takes_factor(self, layer: Layer | None) -> bool:
        return layer is not None and layer.source in self._group_of and layer in self._group_of[layer.source].readers

    def _is_needed_unscaled(self, name: str) -> bool:
        carriers = {id(carrier.op) for carrier in self._group_of[name].carriers_on(name)}
        others = [op for op in self._network.readers(name) if id(op) not in carriers]
        return not all(self._takes_factor(self._network.layer(op)) for op in others)

    def _absorbs_factor(self, name: str) -> bool:
        """Whether the producer may write the scaled form at once."""
        return name in self._group_of and not self._is_needed_unscaled(name)

    def _write_forms(self, name: str) -> None:
        group, factor = self._group_of[name], self._factor(name)
        if factor is None:
            self._scaled[name] = name
        elif name not in self._scaled:
            self._scaled[name] = self._variable(name, "scaled")
            self._by_channel("elementwise_mul", name, factor, group.axis, self._scaled[name])
        elif self._is_needed_unscaled(name):
            self._by_channel("elementwise_mul", self._scaled[name], 1 / factor, group.axis, name)
        if chosen := self._plan.groups[group].of.get(name):
            self._rounded[name] = self._round(name, chosen, group.axis)

    def _round(self, name: str, chosen: Range, axis: int) -> str:
        source = self._scaled[name]
        if chosen.shift.any():
            source = self._variable(name, "shifted")
            self._by_channel("elementwise_add", self._scaled[name], chosen.shift, axis, source)
        limits = self._limits(name, np.array([chosen.limit]))
        levels, result = self._variable(name, "quantized"), self._variable(name, "dequantized")
        attrs = {"quant_axis": _PER_TENSOR, "bit_length": 8, "round_type": 0}
        self._block.append_op("quantize_linear", {"X": source, **limits}, {"Y": levels}, **attrs)
        self._block.append_op("dequantize_linear", {"X": levels, **limits}, {"Y": result}, **attrs)
        return result

    def _round_at_run_time(self, layer: Layer) -> str:
        """With a range for each row where Paddle can, which is only along one of the first two axes."""
        name, source = layer.source, self._scaled.get(layer.source, layer.source)
        self._rounded[name], ranges = self._variable(name, "dequantized"), self._names.new(name, "scale")
        self._block.vars.append(VarDesc(ranges, (-1,), np.dtype(np.float32)))
        op_type, attrs = "fake_quantize_dequantize_abs_max", {"bit_length": 8, "round_type": 0}
        if layer.rank in (2, 3) and layer.reads_one_axis:
            op_type, attrs["quant_axis"] = "fake_channel_wise_quantize_dequantize_abs_max", layer.rank - 2
        self._block.append_op(op_type, {"X": source}, {"Out": self._rounded[name], "OutScale": ranges}, **attrs)
        return self._rounded[name]

    # Variables and constants

    def _variable(self, like: str, role: str) -> str:
        declared, name = self._declared.get(like) or VarDesc(like), self._names.new(like, role)
        self._block.vars.append(VarDesc(name, declared.shape, np.dtype(np.float32), lod_level=declared.lod_level))
        return name

    def _constant(self, like: str, role: str, array: np.ndarray) -> str:
        """Weights that several layers share stay shared, where they are still the same."""
        array = np.ascontiguousarray(array)
        key = (like, role, array.shape, hashlib.sha256(array.data).digest())
        if key not in self._constants:
            name = self._constants[key] = self._names.new(like, role)
            self._desc.blocks[0].vars.append(VarDesc(name, array.shape, array.dtype, persistable=True))
            hold(self._scope.var(name), tensor_of(array, []))
        return self._constants[key]

    def _limits(self, like: str, limits: np.ndarray) -> dict[str, str]:
        return {
            "Scale": self._constant(like, "scale", limits.astype(np.float32)),
            "ZeroPoint": self._constant("quantized", "zero_point", np.zeros(limits.shape, np.int32)),
        }

    def _dequantized(self, like: str, levels: np.ndarray, steps: np.ndarray, axis: int) -> str:
        inputs = {"X": self._constant(like, "quantized", levels), **self._limits(like, steps * TOP)}
        name = self._names.new(like, "dequantized")
        self._block.vars.append(VarDesc(name, levels.shape, np.dtype(np.float32)))
        self._block.append_op("dequantize_linear", inputs, {"Y": name}, quant_axis=axis, bit_length=8, round_type=0)
        return name

    def _by_channel(self, op_type: str, source: str, values: np.ndarray, axis: int, result: str) -> None:
        constant = self._constant(result, "bias" if op_type == "elementwise_add" else "factor", values.astype("f4"))
        self._block.append_op(op_type, {"X": source, "Y": constant}, {"Out": result}, axis=axis)

    def _finish(self) -> None:
        for index in reversed(dataflow.reachable_blocks(self._desc)):
            for op in self._desc.blocks[index].ops:
                if op.type == "shape" and (name := op.input("Input")[0]) in self._scaled:
                    op.inputs["Input"] = [self._rounded.get(name, self._scaled[name])]
                elif op.type in dataflow.LOOPS_AND_BRANCHES:
                    list_outer_reads(self._desc, op)
        used = {name for block in self._desc.blocks for op in block.ops for name in op.input_names + op.output_names}
        for block in self._desc.blocks:
            self._keep_variables(block, used)

    def _keep_variables(self, block: BlockDesc, used: set[str]) -> None:
        owners = [op for each in self._desc.blocks for op in each.ops if block.idx in dataflow.sub_blocks(op)]
        wanted = used.union(*map(dataflow.shared_with_owner, owners))
        block.vars = [var for var in block.vars if var.name in wanted]
        for var in block.vars:
            held = held_by(self._network.program.scope.find_var(var.name))
            if var.persistable and isinstance(held, LoDTensor) and self._scope.find_var(var.name) is None:
                hold(self._scope.var(var.name), tensor_of(array_of(held), lod_of(held)))


def _product(layer: Layer, source: str, weights: str, result: str) -> OpDesc:
    if not layer.is_product:
        conv = redirected(layer.op, result)
        conv.inputs = {"Input": [source], "Filter": [weights]}
        return conv
    inputs, outputs = {"X": [source], "Y": [weights]}, {"Out": [result]}
    if layer.reads_one_axis:
        return OpDesc("matmul_v2", inputs, outputs, {"trans_x": False, "trans_y": False})
    return OpDesc("mul", inputs, outputs, {"x_num_col_dims": layer.op.attrs.get("in_num_col_dims", 1)})
